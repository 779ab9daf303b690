#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "lib/analysis/query/view.h"

namespace gpuprof::analysis {

enum class Grouping {
  kFunction,
  kLine,
  kOwnLine,
  kOperator,
  kKernel,
  kStack,
  kThread,
  kRank,
  kProcess,
  kPhase,
  kModule,      // See modules/module_rows.h.
  kCollective,  // See collectives/collective_rows.h.
  kTree         // See call_tree.h.
};

inline bool is_by_owner(Grouping grouping) {
  return grouping == Grouping::kThread || grouping == Grouping::kProcess ||
         grouping == Grouping::kRank;
}

// The parts of a module's total.
struct Passes {
  std::uint64_t forward = 0;
  std::uint64_t backward = 0;
  std::uint64_t recompute = 0;
  bool is_tied = false;     // If not, `backward` was not measured.
  std::uint64_t flops = 0;  // With shapes.
  std::optional<double> flops_per_second = {};
};

struct Row {
  Frame frame = {};  // Only `name` is set where the row is no frame.
  std::uint64_t self = 0;
  std::uint64_t total = 0;
  // The part of `total` that is the backward pass of what the row ran.
  std::uint64_t backward = 0;
  std::uint32_t depth = 0;            // In a tree of calls or modules.
  std::optional<Passes> passes = {};  // When grouping by module.

  // When grouping by thread, process or rank.
  const Process* process = nullptr;
  const Thread* thread = nullptr;
  std::map<State, std::uint64_t> states = {};

  // Of the events in `self`.
  std::uint64_t events = 0;
  std::uint64_t bytes = 0;
  // When grouping by kernel: how many of each of the profile's event types.
  std::map<std::uint32_t, std::uint64_t> types = {};
};

// The frame that stands for all lines of its function.
Frame without_line(Frame frame);

// Finds the line that a stack is charged to, among its frames from the
// innermost outwards: the innermost of the most relevant, within any
// framework's loop.
class OwnLineChooser {
 public:
  // Whether the frame replaces those before it.
  bool prefers(const Frame& frame) {
    if (has_left_loop_) return false;
    has_left_loop_ = frame.traits.runs_loop();
    return frame.traits.relevance() >
           std::exchange(best_, std::max(best_, frame.traits.relevance()));
  }

 private:
  int best_ = -1;
  bool has_left_loop_ = false;
};

// Largest self first. Every sample is in the `self` of exactly one row, and in
// the `total` of a row at most once.
//
// kOwnLine is like kLine, but charges libraries to the user's line that called
// them.
std::vector<Row> group(const View& view, std::span<const Sample> samples,
                       Grouping grouping);

std::uint64_t sum(std::span<const Sample> samples);

}  // namespace gpuprof::analysis
