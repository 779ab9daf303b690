#include "cli/certs/certs.h"

#include "lib/base/error.h"

namespace gpuprof::cli {

void run_certs(const CertsArguments&) {
  throw Error(ErrorCode::kUnsupported, "this is not built yet");
}

}  // namespace gpuprof::cli
