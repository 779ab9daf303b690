#include "cli/commands/flags/schedule.h"

#include <fmt/core.h>

#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

void ScheduleFlags::declare(FlagSet& set, const std::string& default_duration) {
  declare_duration(set, default_duration, duration);
  set.option("--delay", "TIME", "Wait before sampling, and between repeats",
             [this](const std::string& text) {
               delay = parse_duration("--delay", text);
             });
  set.option(
      "--start-at", "TIME", "Such as 14:30, 2026-01-31T14:30:00Z or +30s",
      [this](const std::string& text) {
        start_at = parse_time("--start-at", text);
        if (*start_at < now(CLOCK_REALTIME) - kSecond) {
          throw Error(ErrorCode::kUsage,
                      fmt::format("--start-at {} has passed", text),
                      "give a later time, with its date if that is not today");
        }
      });
  set.option(
      "--iterations", "N",
      "Capture this many training steps; --duration is then the longest wait",
      [this](const std::string& text) {
        iterations = parse_count("--iterations", text);
      });
  set.option("--repeat", "N",
             "Take this many captures, each into a numbered file",
             [this](const std::string& text) {
               repeat = parse_count("--repeat", text);
             });
}

void declare_duration(FlagSet& set, const std::string& default_duration,
                      std::optional<Nanos>& duration) {
  set.option("-d,--duration", "TIME",
             fmt::format("Such as 5, 200ms, 2m or 'unlimited' (default: {})",
                         default_duration),
             [&duration](const std::string& text) {
               const bool unlimited = text == "unlimited";
               duration = unlimited ? 0 : parse_duration("--duration", text);
               if (duration == 0 && !unlimited) {
                 throw Error(ErrorCode::kUsage, "--duration cannot be zero",
                             "for one sample, use `gpuprof dump`");
               }
             });
}

}  // namespace gpuprof::cli
