// One line often costs a GPU in several ways at once: it synchronizes, launches
// tiny kernels and runs on the host between them.
#pragma once

#include "lib/analysis/time/gpu/idle_time.h"

namespace gpuprof::analysis {

// The GPU's lost time, with each line's under the one cause that leads to the
// others. Uploads from pageable memory count with the time of their copies.
Charges merge_causes_by_line(const IdleTime& idle);

}  // namespace gpuprof::analysis
