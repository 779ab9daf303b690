// Kineto's categories, names and arguments, as members of a JSON object.
#pragma once

#include "cli/analysis/view.h"

namespace gpuprof::cli {

// The members "cat" and "name".
std::string what_is(std::string_view category, std::string_view name);
std::string what_is(const analysis::Frame& frame, bool with_line);

// Empty unless the thread is known to wait.
std::string what_is(const analysis::State& state);

// What all the events of one cell share.
struct CellText {
  std::string what;
  std::string arguments;
};

CellText describe_events(const analysis::View& view,
                         const analysis::EventCell& cell);

}  // namespace gpuprof::cli
