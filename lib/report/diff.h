// The outputs of `diff`.
#pragma once

#include "lib/analysis/diff/rows.h"
#include "lib/report/output.h"

namespace gpuprof::diff {

struct Result {
  const Comparison& comparison;
  Both<std::string> files;
  std::vector<Row> rows;
  std::vector<profile::Notice> warnings;
};

// A limit of zero is none.
void print_text(const Result& result, std::size_t limit,
                report::Output& output);
void print_json(const Result& result, std::size_t limit,
                report::Output& output);
void write_flame_graph(const Result& result, report::Output& output);

// "12.3 ms", "1.5 GiB".
std::string amount_text(const Comparison& comparison, double amount);
// " a step", " a second", " for equal work", or nothing.
std::string_view unit_text(const Comparison& comparison);
// "-25%", "new", "gone".
std::string relative_text(const Change& change);

// In microseconds or bytes, as in all outputs for programs.
inline double shown(const Comparison& comparison, double amount) {
  return is_of_memory(comparison.metric()) ? amount : amount / kMicrosecond;
}

}  // namespace gpuprof::diff
