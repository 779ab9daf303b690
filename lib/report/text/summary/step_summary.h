#pragma once

#include "lib/analysis/diagnosis.h"
#include "lib/report/text/summary/screen.h"

namespace gpuprof::report {

// The times of steps, their phases, and the time of compiling.
void add_steps(const analysis::View& view, const analysis::Diagnosis& diagnosis,
               bool verbose, Screen& screen);

}  // namespace gpuprof::report
