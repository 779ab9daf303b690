#pragma once

#include "cli/commands/live/recording.h"

namespace gpuprof::cli {

// Starts `flags.command` and records it. Returns the command's exit status if
// that is not zero, and otherwise our own.
int run_and_record(const RecordingFlags& flags,
                   const ConnectionFlags& connection);

}  // namespace gpuprof::cli
