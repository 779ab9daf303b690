#pragma once

#include <functional>

#include "cli/client/child.h"

namespace gpuprof::cli {

// Runs a command beside an attendant whose failure, even a crash or a hang,
// cannot reach it. Returns the command's status as Child::wait() would. Call it
// before any thread has started.
//
// `attend` runs in a process between us and the command, since Yama lets only
// an ancestor trace. It should return once the command has exited, and is
// killed if it is slow to. We adopt the command when that process ends, and
// pass on signals.
int run_attended(const std::vector<std::string>& command,
                 const std::function<void(const Child&)>& attend);

}  // namespace gpuprof::cli
