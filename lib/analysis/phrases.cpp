#include "lib/analysis/phrases.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace gpuprof::analysis {

std::string place_text(const Frame& place) {
  if (place.kind != Frame::Kind::kPython) return place.name;
  return fmt::format("{} ({}:{})", place.name, base_name(place.file),
                     place.line);
}

std::string share_text(Nanos part, Nanos whole) {
  return fmt::format(
      "{:.0f}%", whole == 0 ? 0 : 100 * to_seconds(part) / to_seconds(whole));
}

std::string time_text(Nanos time) {
  const auto [unit, name] = time >= kSecond ? std::pair(kSecond, "s")
                            : time >= kMillisecond
                                ? std::pair(kMillisecond, "ms")
                                : std::pair(kMicrosecond, "µs");
  const double value = to_seconds(time) / to_seconds(unit);
  return fmt::format("{:.{}f} {}", value, value < 10 || unit == kSecond ? 1 : 0,
                     name);
}

}  // namespace gpuprof::analysis
