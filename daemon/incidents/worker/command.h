#pragma once

#include <string>

#include "lib/os/file.h"

namespace gpuprof::incidents {

// Runs a shell's command line with that input, in a process that has one
// thread. Throws Error, with the start of its output, if it fails or is too
// slow.
void run_command(const std::string& command, const os::Fd& input,
                 Nanos timeout);

}  // namespace gpuprof::incidents
