#pragma once

namespace gpuprof::cli {

// Scripts depend on these numbers. kPartial: there is a result, but a target or
// a host is missing from it.
enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kPartial = 3 };

}  // namespace gpuprof::cli
