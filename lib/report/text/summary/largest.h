// The few largest rows of a grouping, as the summary lists them.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/analysis/query/rows.h"
#include "lib/report/output.h"

namespace gpuprof::report {

struct LargestRows {
  std::string_view title;
  analysis::Grouping grouping = analysis::Grouping::kOwnLine;
  std::size_t count = 5;
};

// A line of the user's is followed by its source, where the capture has that.
void print_largest(const analysis::View& view,
                   std::span<const analysis::Sample> samples,
                   const LargestRows& rows, Output& output);

// The modules that have most of these threads' part of the view, or of all of
// it if there are none. Nothing if the job calls no module.
void print_largest_modules(const analysis::View& view,
                           std::span<const profile::Thread* const> threads,
                           std::size_t count, Output& output);

// For a line that takes most of the time: the largest lines in the libraries
// beneath it. "All of it is in model.generate()" does not say enough.
void print_libraries(const analysis::View& view,
                     std::span<const analysis::Sample> samples,
                     std::size_t count, Output& output);

}  // namespace gpuprof::report
