#include "lib/profile/profile.h"

#include <algorithm>

namespace gpuprof::profile {

double Profile::reached_rate_hz() const {
  double ticks = 0;
  double seconds = 0;
  for (const Capture& capture : captures) {
    if (capture.asked_rate_hz <= 0) continue;
    ticks += static_cast<double>(capture.tick_count);
    seconds += to_seconds(capture.duration);
  }
  return seconds > 0 ? ticks / seconds : 0;
}

const Locals* Profile::locals_of(const Thread& thread) const {
  const auto found = locals.find(&thread - threads.data());
  return found == locals.end() ? nullptr : &found->second;
}

bool Profile::is_of_snapshot_files() const {
  return !processes.empty() &&
         std::ranges::none_of(processes, [](const Process& process) {
           return process.snapshot_file.empty();
         });
}

}  // namespace gpuprof::profile
