#pragma once

#include "lib/analysis/diagnosis.h"
#include "lib/report/output.h"

namespace gpuprof::report {

struct DumpOptions {
  bool full_paths = false;
};

void print_dump(const analysis::View& view, const DumpOptions& options,
                Output& output);

// For a hung job: the stacks in which its ranks stood, and its odd threads.
void print_standstill(const analysis::View& view,
                      const analysis::Diagnosis& diagnosis, Output& output);

}  // namespace gpuprof::report
