#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/capture/trimming/trim.h"

namespace gpuprof::store {

// Makes a capture of its own out of some of a ring's time and processes. A ring
// has no agent's events, so none are cut.
class Excerpt {
 public:
  struct Choice {
    capture::Window window;
    std::function<bool(const v1::Process&)> is_wanted;
    bool with_descendants = true;
    bool with_source = true;
    std::optional<v1::ClockOffset> clock_offset = {};
    capture::Window gap = {};  // Chunks within it are left out.
    std::vector<v1::Alarm> alarms = {};
  };

  // `output` gets encoded chunks, and none unless there is a sample to give.
  Excerpt(Choice choice, std::function<void(std::string_view)> output)
      : choice_(std::move(choice)), output_(std::move(output)) {}

  // The chunks must come from a reader, in order and from a reset on. Returns
  // false once the window is over.
  bool add(v1::Chunk chunk);
  bool skips(capture::Window time) const {
    return choice_.gap.holds(time.from) && choice_.gap.holds(time.to);
  }
  // Returns whether there was any output.
  bool finish();

 private:
  void choose_processes(v1::Chunk& chunk);
  bool keep_chosen_samples(v1::Chunk& chunk) const;
  void keep_chosen_records(v1::Chunk& chunk) const;
  void write(v1::Chunk& chunk);

  const Choice choice_;
  const std::function<void(std::string_view)> output_;
  std::set<std::uint32_t> processes_;  // By id, as the threads are.
  std::set<std::uint32_t> threads_;
  std::set<pid_t> pids_;
  std::set<std::uint32_t> counting_anew_;  // Since the gap.
  // Since the last reset or the last sample. A later chunk may need their
  // tables.
  std::vector<v1::Chunk> held_;
  std::optional<v1::Chunk>
      ending_;  // What would follow the last chunk written.
  std::uint64_t written_ = 0;
};

}  // namespace gpuprof::store
