// Finds PyTorch's flight recorders in a process. It has one for each backend.
#pragma once

#include <vector>

#include "daemon/sampling/job_objects.h"

namespace gpuprof::distributed {

std::vector<Address> find_flight_recorders(sampling::JobObjects& job,
                                           const os::Process& process,
                                           bool uses_cuda);

// To be asked if none was found.
v1::CollectiveHistory::Status why_no_flight_recorder(
    sampling::JobObjects& job, const os::Process& process);

}  // namespace gpuprof::distributed
