// Kineto's categories, names and arguments, as members of a JSON object.
#pragma once

#include "lib/analysis/query/view.h"

namespace gpuprof::report {

// The members "cat" and "name".
std::string what_is(std::string_view category, std::string_view name);
std::string what_is(const profile::Frame& frame, bool with_line);

// Empty unless the thread is known to wait.
std::string what_is(const profile::State& state);

// What all the events of one cell share.
struct CellText {
  std::string what;
  std::string arguments;
};

CellText describe_events(const analysis::View& view,
                         const profile::EventCell& cell);

}  // namespace gpuprof::report
