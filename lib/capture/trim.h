#pragma once

#include <functional>
#include <istream>
#include <string_view>

#include "proto/capture.pb.h"

namespace gpuprof::capture {

// Writes one producer's capture again, cut to `steps`, whose times count from
// its start. Work on a GPU goes with its launch. Allocations from before the
// cut stay, since those after it make no sense without them.
void trim_to_steps(std::istream& input, v1::CountedSteps steps,
                   const std::function<void(std::string_view)>& output);

}  // namespace gpuprof::capture
