#include "cli/commands/commands.h"

namespace gpuprof::cli {

int top_command(const Arguments&) {
  throw Error(ErrorCode::kUnsupported, "this is not built yet");
}

}  // namespace gpuprof::cli
