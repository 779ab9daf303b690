#pragma once

#include "lib/analysis/diagnosis.h"
#include "lib/report/text/summary/screen.h"

namespace gpuprof::report {

// For each thread that matters: what it did, and at which of the user's lines.
// Threads that do the same, as a pool's do, are shown as one.
void add_threads(const analysis::View& view,
                 const analysis::Diagnosis& diagnosis, bool verbose,
                 Screen& screen);

}  // namespace gpuprof::report
