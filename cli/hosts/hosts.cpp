#include "cli/hosts/hosts.h"

#include "lib/base/error.h"

namespace gpuprof::cli {

std::vector<Host> parse_hosts(std::string_view) {
  throw Error(ErrorCode::kUnsupported, "this is not built yet");
}
std::vector<Host> read_hostfile(const std::string&) {
  throw Error(ErrorCode::kUnsupported, "this is not built yet");
}
SlurmJob find_slurm_job(const std::string&) {
  throw Error(ErrorCode::kUnsupported, "this is not built yet");
}

}  // namespace gpuprof::cli
