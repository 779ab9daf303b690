// The times in which a thread did not leave one line of Python.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

// Of a thread's spans, those from `first` up to `end`.
struct LineStay {
  std::size_t first = 0;
  std::size_t end = 0;
  Nanos duration = 0;

  bool operator==(const LineStay&) const = default;
};

struct LineStays {
  // For each line, as reached by one chain of calls, its long stays in order.
  // Time in a callee counts as staying, so those of different lines may nest.
  std::vector<std::vector<LineStay>> by_line;
  // For each span, a number for its whole Python stack, below `stack_count`.
  std::vector<std::uint32_t> stacks;
  std::size_t stack_count = 0;
};

LineStays find_stays(const Evidence& evidence, std::uint32_t thread,
                     Nanos shortest);

}  // namespace gpuprof::analysis
