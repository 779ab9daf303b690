#include "daemon/sampling/target/rest_watch.h"

namespace gpuprof::sampling {

bool RestWatch::all_rest_on(std::map<pid_t, TargetThread>& threads) {
  // The sum is torn if the scheduler updates a thread while it is made.
  constexpr int kAttempts = 2;
  std::optional<Nanos> total = clock_.read();
  if (total && total == total_) return true;
  for (int i = 0; i < kAttempts && total; ++i) {
    Nanos unexplained = *total;
    for (auto& [tid, thread] : threads) {
      os::ThreadProbe& probe = thread.probe();
      unexplained -=
          (thread.is_resting() ? probe.cpu_time() : probe.reread_cpu_time())
              .value_or(0);
    }
    const auto earlier = std::exchange(total, clock_.read());
    if (earlier != total) continue;
    total_ = total;
    return std::exchange(unexplained_, unexplained) == unexplained;
  }
  total_ = unexplained_ = std::nullopt;
  return false;
}

}  // namespace gpuprof::sampling
