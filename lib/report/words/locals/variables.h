#pragma once

#include <string>

#include "lib/profile/locals/locals.h"

namespace gpuprof::report {

// "3", "'text'", "<list of 12>" or "<Tensor float32[8,64] on cpu>". It is safe
// to print.
std::string value_text(const profile::Variable& variable);

}  // namespace gpuprof::report
