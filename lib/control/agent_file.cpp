#include "lib/control/agent_file.h"

#include <fmt/core.h>

#include <filesystem>

#include "lib/base/error.h"
#include "lib/control/agent_endpoint.h"
#include "lib/os/file.h"

namespace gpuprof::control {

std::string agent_path() {
  const std::filesystem::path program =
      os::read_link("/proc/self/exe").value_or("");
  const auto in = [&](const char* folder) {
    return (program.parent_path() / folder / kAgentFileName).lexically_normal();
  };
  // Where it is installed, and where it is built.
  for (const auto& path : {in(GPUPROF_AGENT_FOLDER), in("../lib")}) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored)) return path;
  }
  throw Error(
      ErrorCode::kNotFound,
      fmt::format("the agent is missing from {}",
                  in(GPUPROF_AGENT_FOLDER).string()),
      "keep gpuprof's bin and lib folders side by side, or install it again");
}

}  // namespace gpuprof::control
