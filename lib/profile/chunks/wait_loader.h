#pragma once

#include "lib/profile/chunks/producer.h"

namespace gpuprof::profile {

// Adds those of the chunk's surveys that lie in `range` to its capture, which
// keeps only the last few.
void add_wait_surveys(const v1::Chunk& chunk, TimeRange range,
                      Producer& producer, Profile& profile);

}  // namespace gpuprof::profile
