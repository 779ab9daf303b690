// Flags that ask for the past, from the daemon's recorder.
#pragma once

#include <optional>

#include "cli/commands/parser/parser.h"
#include "lib/os/clock.h"

namespace gpuprof::cli {

struct PastFlags {
  // How long before `parsed` the time begins and ends.
  std::optional<Nanos> since_ago;
  std::optional<Nanos> until_ago;
  Nanos parsed = now();

  // After the flags of a live capture, which these exclude.
  void declare(FlagSet& set);
};

}  // namespace gpuprof::cli
