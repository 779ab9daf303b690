// The parts of the summary that say what is wrong.
#pragma once

#include "lib/analysis/diagnosis.h"
#include "lib/report/output.h"

namespace gpuprof::report {

void print_findings(const analysis::View& view,
                    const analysis::Diagnosis& diagnosis, Output& output);

void print_withheld(const analysis::Diagnosis& diagnosis, Output& output);

// The times of steps and of compiling.
void print_steps(const analysis::View& view,
                 const analysis::Diagnosis& diagnosis, Output& output);

// "waiting for the DataLoader   train (train.py:88)".
std::string describe(const analysis::Share& share);

}  // namespace gpuprof::report
