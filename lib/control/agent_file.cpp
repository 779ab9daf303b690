#include "lib/control/agent_file.h"

#include <fmt/core.h>

#include <filesystem>

#include "lib/base/error.h"
#include "lib/control/agent_door.h"
#include "lib/os/file.h"

namespace gpuprof::control {

std::string agent_path() {
  const std::filesystem::path program =
      os::read_link("/proc/self/exe").value_or("");
  const std::filesystem::path path =
      program.parent_path().parent_path() / "lib" / kAgentFileName;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    throw Error(
        ErrorCode::kNotFound,
        fmt::format("the agent is missing from {}", path.string()),
        "keep gpuprof's bin and lib folders side by side, or run tools/build");
  }
  return path;
}

}  // namespace gpuprof::control
