// The parts of the summary that say what is wrong.
#pragma once

#include <cstdint>

#include "lib/analysis/diagnosis.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// Each with its line of source and its advice. Those that would pass
// `most_lines` are only counted, but never the first.
void print_findings(const analysis::View& view,
                    const analysis::Diagnosis& diagnosis, Output& output,
                    std::size_t most_lines = SIZE_MAX);

void print_withheld(const analysis::Diagnosis& diagnosis, std::size_t most,
                    Output& output);

// "waiting for the DataLoader   train (train.py:88)".
std::string describe(const analysis::Share& share);

}  // namespace gpuprof::report
