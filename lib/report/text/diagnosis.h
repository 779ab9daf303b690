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

// A finding in words, which need not be printable.
struct FindingText {
  std::string_view kind;
  std::string cause;
  int line = 0;
  std::string_view source;
  std::string advice;
};

// Where the view has several processes, its cause says which it is of.
FindingText text_in(const analysis::View& view,
                    const analysis::Finding& finding);

// With the kind in a column that is `indent` wide.
std::vector<std::string> lines_of(const FindingText& finding,
                                  std::size_t indent);

void print_withheld(const analysis::Diagnosis& diagnosis, std::size_t most,
                    Output& output);

// "waiting for the DataLoader   train (train.py:88)".
std::string describe(const analysis::Share& share);

}  // namespace gpuprof::report
