#pragma once

#include "lib/report/json/json_diagnosis.h"

namespace gpuprof::report {

// Gives "locals" to those of `frames`, the JSON of `stack`, whose variables
// were read.
void add_locals(const profile::Locals& locals, const profile::StackTree& stacks,
                profile::StackId stack, Json& frames);

}  // namespace gpuprof::report
