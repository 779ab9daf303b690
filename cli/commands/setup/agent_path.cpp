#include "cli/commands/commands.h"
#include "lib/control/agent_file.h"
#include "lib/report/output.h"

namespace gpuprof::cli {
namespace {

struct NoFlags {
  void declare(FlagSet& /*set*/) {}
};

int agent_path_main(const NoFlags& /*flags*/) {
  report::Output output;
  output.print("{}\n", control::agent_path());
  output.flush();
  return kDone;
}

}  // namespace

Command agent_path_command() {
  return {{.name = "agent-path",
           .summary = "Print where the agent is, for LD_PRELOAD",
           .examples = {"gpuprof agent-path",
                        "LD_PRELOAD=$(gpuprof agent-path) python train.py"}},
          agent_path_main};
}

}  // namespace gpuprof::cli
