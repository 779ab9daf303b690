#pragma once

namespace gpuprof::cli {

// Parses the arguments, runs the command, and returns its status. Throws Error.
int run_command_line(int argc, char** argv);

}  // namespace gpuprof::cli
