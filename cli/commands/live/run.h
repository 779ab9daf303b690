#pragma once

#include "cli/client/child.h"
#include "cli/commands/live/recording.h"

namespace gpuprof::cli {

// What a command's environment needs for it to start with the agent.
Child::Variables agent_variables(const RecordingFlags& flags);

// Starts `flags.command` and records it. Returns the command's exit status if
// that is not zero, and otherwise our own.
int run_and_record(const RecordingFlags& flags,
                   const ConnectionFlags& connection);

}  // namespace gpuprof::cli
