// Groups and their collectives, in words. Names from the job are as they are.
#pragma once

#include <string>

#include "lib/analysis/findings/collective_details.h"

namespace gpuprof::report {

// "group 3 (mesh_tp, ranks 2-3)". Empty if it is unknown.
std::string group_text(const profile::ProcessGroup& group);

// "all_reduce in group 0 (ranks 0-7)".
std::string collective_text(const analysis::CollectiveSums& sums);

// "12.5 GB/s", in powers of ten as NCCL's tests have it.
std::string bandwidth_text(double bytes_per_second);

// "98 of 100 collectives of group 0 (ranks 0-7)".
std::string lateness_text(const analysis::Lateness& lateness);

}  // namespace gpuprof::report
