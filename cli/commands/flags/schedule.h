// Flags that say when a capture starts and ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/commands/parser/parser.h"
#include "lib/os/clock.h"

namespace gpuprof::cli {

struct ScheduleFlags {
  std::optional<Nanos> duration;  // Zero is unlimited.
  Nanos delay = 0;
  std::optional<Nanos> start_at;  // Since 1970.
  std::uint32_t iterations = 0;   // Training steps. Zero: they are not counted.
  std::uint32_t repeat = 1;

  // `default_duration` is only for the help.
  void declare(FlagSet& set, const std::string& default_duration);
};

void declare_duration(FlagSet& set, const std::string& default_duration,
                      std::optional<Nanos>& duration);

}  // namespace gpuprof::cli
