#include "cli/commands/commands.h"

namespace gpuprof::cli {

int diff_command(const Arguments&) {
  throw Error(ErrorCode::kUnsupported, "this is not built yet");
}

}  // namespace gpuprof::cli
