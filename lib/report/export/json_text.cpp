#include "lib/report/export/json_text.h"

#include <fmt/compile.h>

#include <nlohmann/json.hpp>

namespace gpuprof::report {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true,
                                   nlohmann::json::error_handler_t::replace);
}

std::string json_microseconds(Nanos time) {
  if (time % kMicrosecond == 0) return fmt::to_string(time / kMicrosecond);
  return fmt::format(FMT_COMPILE("{}{}.{:03}"), time < 0 ? "-" : "",
                     std::abs(time / kMicrosecond),
                     std::abs(time % kMicrosecond));
}

}  // namespace gpuprof::report
