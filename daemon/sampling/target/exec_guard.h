#pragma once

#include <algorithm>
#include <optional>

#include "daemon/sampling/batch.h"

namespace gpuprof::sampling {

// A process may exec at any moment, and what is read from it afterwards is of
// another program, which the caller may have no right to see. So samples count
// only once the program is confirmed to be the same, and this takes back the
// rest. It belongs to the sampling thread.
class ExecGuard {
 public:
  bool has_sampled() const { return sampled_tick_.has_value(); }
  void note_sample(const SampleBatch& batch) { sampled_tick_ = tick_of(batch); }

  // All samples so far stand, also those already in the current tick.
  void confirm(const SampleBatch& batch) {
    unconfirmed_tick_ = tick_of(batch) + (sampled_tick_ == tick_of(batch));
  }

  // Removes the process's unconfirmed samples, and ends it before them.
  void end(std::uint32_t process, SampleBatch& batch) const {
    const auto since = static_cast<std::uint32_t>(std::min<std::uint64_t>(
        std::max(unconfirmed_tick_, batch.first_tick) - batch.first_tick,
        batch.tick()));
    std::erase_if(batch.changes, [&](const Change& change) {
      return change.process == process && change.tick >= since;
    });
    std::erase_if(batch.locals, [process](const auto& entry) {
      return entry.first == process;
    });
    batch.ended_processes.push_back({process, since});
  }

 private:
  static std::uint64_t tick_of(const SampleBatch& batch) {
    return batch.first_tick + batch.tick();
  }

  // Counted from the start of the capture.
  std::optional<std::uint64_t> sampled_tick_;
  std::uint64_t unconfirmed_tick_ = 0;
};

}  // namespace gpuprof::sampling
