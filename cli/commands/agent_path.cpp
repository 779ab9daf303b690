#include "cli/commands/commands.h"
#include "lib/control/agent_file.h"

namespace gpuprof::cli {

int agent_path_command(const Arguments& /*arguments*/) {
  report::Output output;
  output.print("{}\n", control::agent_path());
  output.flush();
  return kDone;
}

}  // namespace gpuprof::cli
