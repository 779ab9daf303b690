#include "cli/commands/flags/past.h"

#include <fmt/core.h>

#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof::cli {
namespace {

// "2h" is two hours ago. A time of day that is yet to come is yesterday's.
Nanos parse_ago(std::string_view option, std::string_view text) {
  constexpr Nanos kDay = 24 * 3600 * kSecond;
  if (!text.starts_with('+') && text.find_last_of("smhnd") == text.size() - 1) {
    return parse_duration(option, text);
  }
  Nanos ago = now(CLOCK_REALTIME) - parse_time(option, text);
  if (ago < 0 && text.find(':') <= 2) ago += kDay;
  if (!control::kDurations.holds(to_seconds(ago))) {
    throw Error(ErrorCode::kUsage,
                fmt::format("{} {} is not within the last year", option, text),
                "give a time such as 03:30 or 2026-01-31T03:30:00Z, or 2h for "
                "two hours ago");
  }
  return ago;
}

}  // namespace

void PastFlags::declare(FlagSet& set) {
  const auto only_past = [](const Flag& flag) {
    for (const char* live :
         {"--duration", "--delay", "--start-at", "--iterations", "--repeat",
          "--detach", "--rate", "--inject", "--memory", "--shapes",
          "--native-events"}) {
      flag.excludes(live);
    }
    return flag.group("The past, from gpuprofd's recorder");
  };
  only_past(set.option("--last", "TIME", "Such as 10m",
                       [this](const std::string& text) {
                         since_ago = parse_duration("--last", text);
                       }));
  only_past(
      set.option("--since", "TIME",
                 "Such as 03:30, 2026-01-31T03:30:00Z, or 2h for two hours ago",
                 [this](const std::string& text) {
                   since_ago = parse_ago("--since", text);
                 }))
      .excludes("--last");
  only_past(set.option("--until", "TIME", "Likewise (default: now)",
                       [this](const std::string& text) {
                         until_ago = parse_ago("--until", text);
                       }))
      .excludes("--last");
  set.after_parsing([this] {
    if (until_ago && !since_ago) {
      throw Error(ErrorCode::kUsage, "--until needs --since",
                  "for example: --since 2h --until 1h");
    }
    if (since_ago && *since_ago <= until_ago.value_or(0)) {
      throw Error(ErrorCode::kUsage,
                  "the time that was asked for ends before it begins",
                  "for example: --last 10m, or --since 2h --until 1h");
    }
  });
}

}  // namespace gpuprof::cli
