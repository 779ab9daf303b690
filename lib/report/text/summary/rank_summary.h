#pragma once

#include "lib/analysis/diagnosis.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// For each job of several ranks: where they are, and how long they wait.
void print_ranks(const analysis::View& view,
                 const analysis::Diagnosis& diagnosis, Output& output);

// By process: whether a few others can stand for it, in a job of many ranks.
std::vector<bool> represented(const analysis::View& view,
                              const analysis::Diagnosis& diagnosis);

}  // namespace gpuprof::report
