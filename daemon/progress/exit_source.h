#pragma once

#include <array>
#include <map>

#include "daemon/sampling/loop/event_source.h"
#include "lib/os/proc/cgroup.h"
#include "lib/os/proc/exit_probe.h"

namespace gpuprof::progress {

// Adds how each target ends. It belongs to the sampling thread.
class ExitSource final : public sampling::EventSource {
 public:
  void begin(std::span<sampling::Target* const> targets, Nanos opens,
             sampling::SampleBatch& batch) override;
  void tick(std::span<sampling::Target* const> targets,
            sampling::SampleBatch& batch) override;
  void review(std::span<sampling::Target* const> targets,
              sampling::SampleBatch& batch) override;
  void end(sampling::SampleBatch& batch) override;

 private:
  struct Watched {
    os::ExitProbe probe;
    Nanos seen = 0;  // When it was last a target.
    std::string cgroups = {};
    // The last two readings, since a large process takes a while to die.
    std::array<os::OomKills, 2> oom_kills = {};
    Address outermost_code = 0;  // Of its main thread.
    int looks_for_exception = 0;
  };

  static void look_for_exception(sampling::Target& target, Watched& watched,
                                 sampling::SampleBatch& batch);
  void report_ended(Nanos before, sampling::SampleBatch& batch);

  std::map<std::uint32_t, Watched> watched_;  // By the id of the process.
  Nanos next_oom_reading_ = 0;
  os::OomKills told_kills_;
};

}  // namespace gpuprof::progress
