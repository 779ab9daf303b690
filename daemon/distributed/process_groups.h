// The groups of torch.distributed that a process belongs to, read from outside.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "daemon/sampling/job_objects.h"

namespace gpuprof::distributed {

struct ProcessGroup {
  std::string name;
  std::vector<int> ranks;  // In the group's own order.
};

// Those whose names are not among `known`.
std::vector<ProcessGroup> read_process_groups(
    sampling::JobObjects& job, const std::set<std::string>& known);

}  // namespace gpuprof::distributed
