#include "lib/profile/profile.h"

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

}  // namespace gpuprof::profile
