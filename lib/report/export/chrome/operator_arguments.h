#pragma once

#include <string>

#include "lib/profile/operator_calls.h"

namespace gpuprof::report {

// Kineto's "Input Dims", "Input type" and "flops", as members of an object.
std::string arguments_of_operator(const profile::Frame& frame,
                                  const profile::OperatorCell& cell);

}  // namespace gpuprof::report
