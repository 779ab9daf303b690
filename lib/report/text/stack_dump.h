#pragma once

#include "lib/analysis/findings.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// Of its findings, only those that an instant can show.
analysis::Diagnosis diagnose_dump(const analysis::View& view);

void print_dump(const analysis::View& view, Output& output);

// For a hung job: the stacks in which its ranks stood, and its odd threads.
void print_standstill(const analysis::View& view,
                      const analysis::Diagnosis& diagnosis, Output& output);

}  // namespace gpuprof::report
