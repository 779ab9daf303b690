#pragma once

#include "lib/profile/chunks/producer.h"

namespace gpuprof::profile {

// Adds a chunk's counts of steps, exits and alarms.
void add_recording(const v1::Chunk& chunk, TimeRange range,
                   const Producer& producer, Profile& profile);

}  // namespace gpuprof::profile
