#pragma once

#include <functional>
#include <istream>
#include <string_view>

#include "proto/capture.pb.h"

namespace gpuprof::capture {

// Writes a capture again, cut to `steps`. Their times count from the start,
// which its producers share, and `counted_in` is the producer that made them,
// in the order of the file. Work on a GPU goes with its launch.
void trim_to_steps(std::istream& input, v1::CountedSteps steps,
                   std::size_t counted_in,
                   const std::function<void(std::string_view)>& output);

}  // namespace gpuprof::capture
