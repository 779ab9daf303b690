#include "lib/analysis/query/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <tuple>
#include <utility>

#include "lib/analysis/query/phases.h"
#include "lib/capture/markers.h"

namespace gpuprof::analysis {
namespace {

using Kind = Frame::Kind;

bool counts_towards_row(const Frame& frame, Grouping grouping) {
  if (grouping == Grouping::kFunction) return frame.kind != Kind::kModule;
  if (grouping == Grouping::kOperator) {
    return frame.kind == Kind::kOperator || frame.kind == Kind::kRange;
  }
  // The line above these markers is a caller, and must not get the self time.
  return frame.kind == Kind::kPython || frame.is_marker(capture::kUnsettled) ||
         frame.is_marker(capture::kLaunchNotSeen) ||
         frame.is_marker(capture::kUnattributed) ||
         profile::is_owner_marker(frame);
}

// The sums of a row's `self`, or of a stack's samples.
struct SelfSums {
  std::uint64_t self = 0;
  std::uint64_t events = 0;
  std::uint64_t bytes = 0;
};

SelfSums sums_of(const Sample& sample) {
  if (sample.events == nullptr) return {sample.value};
  return {sample.value, sample.events->count, sample.events->bytes};
}

template <typename RowOrSums>
void add_self(RowOrSums& row, const SelfSums& part) {
  row.self += part.self;
  row.events += part.events;
  row.bytes += part.bytes;
}

// Calls `visit(stack, sums)` once for each stack, in the order of their ids.
template <typename Visit>
void for_each_stack(std::span<const Sample> samples, Visit visit) {
  std::vector<std::pair<StackId, std::uint32_t>> order(samples.size());
  for (std::uint32_t i = 0; i < order.size(); ++i) {
    order[i] = {samples[i].stack, i};
  }
  std::ranges::sort(order);
  for (auto at = order.begin(); at != order.end();) {
    const StackId stack = at->first;
    SelfSums sums;
    for (; at != order.end() && at->first == stack; ++at) {
      add_self(sums, sums_of(samples[at->second]));
    }
    visit(stack, sums);
  }
}

std::vector<Row> group_by_kernel(const StackTree& stacks,
                                 std::span<const Sample> samples) {
  std::map<FrameId, Row> by_name;
  for (const Sample& sample : samples) {
    if (sample.events == nullptr) continue;
    Row& row = by_name[stacks.top_id(sample.stack)];
    add_self(row, sums_of(sample));
    row.types[sample.events->type] += sample.events->count;
  }
  std::vector<Row> rows;
  rows.reserve(by_name.size());
  for (auto& [frame, row] : by_name) {
    row.frame = stacks.frame(frame);
    row.total = row.self;
    rows.push_back(std::move(row));
  }
  return rows;
}

// The rows of a grouping by frame while they are summed. There may be a hundred
// thousand, so they refer to their frames until the end.
class FrameTallies {
 public:
  struct Tally {
    const Frame* frame = nullptr;
    SelfSums sums = {};
    std::uint64_t total = 0;
    std::uint64_t backward = 0;
    StackId last_stack = kEmptyStack;  // Recursion counts once.
  };

  FrameTallies(const StackTree& stacks, Grouping grouping)
      : stacks_(stacks),
        grouping_(grouping),
        by_frame_(stacks.frame_count(), kUnseen) {}

  // Null if the frame counts towards no row.
  Tally* of_frame(FrameId id) {
    if (by_frame_[id] == kUnseen) by_frame_[id] = index_of(stacks_.frame(id));
    return by_frame_[id] == kNoRow ? nullptr : &tallies_[by_frame_[id]];
  }

  // For stacks in which no frame counts.
  Tally& of_rest() {
    return tallies_[index_of_derived(
        {.name = std::string(grouping_ == Grouping::kOperator
                                 ? "[no operator]"
                                 : capture::kNoPythonFrames)})];
  }

  std::vector<Row> sorted_rows() const {
    std::vector<Tally> sorted(tallies_.begin(), tallies_.end());
    std::ranges::sort(sorted, [](const Tally& a, const Tally& b) {
      return std::tie(b.sums.self, b.total, *a.frame) <
             std::tie(a.sums.self, a.total, *b.frame);
    });
    std::vector<Row> rows;
    rows.reserve(sorted.size());
    for (const Tally& tally : sorted) {
      add_self(rows.emplace_back(Row{.frame = *tally.frame,
                                     .total = tally.total,
                                     .backward = tally.backward}),
               tally.sums);
    }
    return rows;
  }

 private:
  static constexpr std::uint32_t kUnseen =
      std::numeric_limits<std::uint32_t>::max();
  static constexpr std::uint32_t kNoRow = kUnseen - 1;

  std::uint32_t add(const Frame& frame) {
    tallies_.push_back({.frame = &frame});
    return tallies_.size() - 1;
  }

  std::uint32_t index_of(const Frame& frame) {
    if (!counts_towards_row(frame, grouping_)) return kNoRow;
    return grouping_ == Grouping::kFunction
               ? index_of_derived(without_line(frame))
               : add(frame);
  }

  std::uint32_t index_of_derived(Frame frame) {
    const auto [id, added] = derived_.insert(std::move(frame));
    if (added) by_derived_.push_back(add(derived_[id]));
    return by_derived_[id];
  }

  const StackTree& stacks_;
  Grouping grouping_;
  std::deque<Tally> tallies_;
  FrameTable derived_;  // The frames of rows that are not in `stacks_`.
  // Indices in `tallies_`.
  std::vector<std::uint32_t> by_frame_;
  std::vector<std::uint32_t> by_derived_;
};

// Whether the node on top of the stack has its forward stack above it.
bool is_tied_node(const StackTree& stacks, StackId stack) {
  using frameworks::Landmark;
  if (stacks.top(stack).traits.landmark != Landmark::kAutogradNode) {
    return false;
  }
  const Frame* found =
      stacks.innermost(stacks.caller(stack), [](const Frame& frame) {
        return frame.traits.landmark == Landmark::kBackwardOf ||
               frame.traits.landmark == Landmark::kAutogradNode;
      });
  return found != nullptr && found->traits.landmark == Landmark::kBackwardOf;
}

// Sorted, since that is cheaper before the rows have copies of their frames.
std::vector<Row> group_by_frame(const StackTree& stacks,
                                std::span<const Sample> samples,
                                Grouping grouping) {
  FrameTallies tallies(stacks, grouping);
  bool has_ties = false;
  for (FrameId id = 0; id < stacks.frame_count() && !has_ties; ++id) {
    has_ties =
        stacks.frame(id).traits.landmark == frameworks::Landmark::kBackwardOf;
  }
  for_each_stack(samples, [&](StackId stack, const SelfSums& sums) {
    FrameTallies::Tally* owner = nullptr;
    OwnLineChooser chooser;
    bool in_forward_stack = false;
    for (StackId at = stack; at != kEmptyStack; at = stacks.caller(at)) {
      const bool is_of_forward = in_forward_stack;
      in_forward_stack =
          has_ties && (is_of_forward ? stacks.top(at).traits.landmark !=
                                           frameworks::Landmark::kBackwardOf
                                     : is_tied_node(stacks, at));
      FrameTallies::Tally* tally = tallies.of_frame(stacks.top_id(at));
      if (tally == nullptr) continue;
      const bool is_range = tally->frame->kind == Kind::kRange;
      // A node has a row of its own, beside its forward operator's.
      if (grouping == Grouping::kOperator && is_of_forward && !is_range) {
        continue;
      }
      if (grouping == Grouping::kOwnLine
              ? chooser.prefers(*tally->frame)
              : owner == nullptr &&
                    !(is_range && grouping == Grouping::kOperator)) {
        owner = tally;
      }
      if (std::exchange(tally->last_stack, stack) != stack) {
        tally->total += sums.self;
        if (is_of_forward) tally->backward += sums.self;
      }
    }
    if (owner == nullptr) {
      owner = &tallies.of_rest();
      owner->total += sums.self;
    }
    add_self(owner->sums, sums);
  });
  return tallies.sorted_rows();
}

std::vector<Row> group_by_stack(const StackTree& stacks,
                                std::span<const Sample> samples) {
  // Stacks that differ only in native lines read the same.
  std::map<std::string, Row> by_text;
  for_each_stack(samples, [&](StackId stack, const SelfSums& sums) {
    std::string text;
    for (const FrameId id : stacks.frames(stack)) {
      text += (text.empty() ? "" : ";") + label(stacks.frame(id));
    }
    Row& row = by_text[text];
    add_self(row, sums);
    row.total = row.self;
    if (const Frame* line = stacks.innermost(stack, [](const Frame& frame) {
          return frame.kind == Kind::kPython;
        })) {
      row.frame.file = line->file;
      row.frame.line = line->line;
    }
  });
  std::vector<Row> rows;
  rows.reserve(by_text.size());
  for (auto& [text, row] : by_text) {
    rows.emplace_back(std::move(row)).frame.name = text;
  }
  return rows;
}

std::vector<Row> group_by_phase(const StackTree& stacks,
                                std::span<const Sample> samples) {
  const StackFold<Phase> phases = phases_of(stacks);
  std::vector<Row> rows(frameworks::kPhases);
  for (const Sample& sample : samples) {
    const Phase phase = phases[sample.stack];
    Row& row = rows[static_cast<std::size_t>(phase)];
    if (row.frame.name.empty()) row.frame.name = name_of(phase);
    add_self(row, sums_of(sample));
    row.total = row.self;
  }
  std::erase_if(rows, [](const Row& row) { return row.frame.name.empty(); });
  return rows;
}

std::vector<Row> group_by_owner(const View& view,
                                std::span<const Sample> samples,
                                Grouping grouping) {
  std::map<std::tuple<const Thread*, const Process*, std::optional<int>>, Row>
      by_owner;
  for (const Sample& sample : samples) {
    const Process& owner = view.process_of(*sample.thread);
    const Thread* thread =
        grouping == Grouping::kThread ? sample.thread : nullptr;
    const Process* process = grouping == Grouping::kProcess ? &owner : nullptr;
    Row& row = by_owner[{thread, process, owner.rank}];
    if (row.frame.name.empty()) {
      row.thread = thread;
      row.process = process;
      row.frame.name = thread != nullptr ? thread->name
                       : process != nullptr
                           ? fmt::format("process {}", owner.pid)
                       : owner.rank ? fmt::format("rank {}", *owner.rank)
                                    : "[no rank]";
    }
    add_self(row, sums_of(sample));
    row.total = row.self;
    if (sample.state != nullptr) row.states[*sample.state] += sample.value;
  }
  std::vector<Row> rows;
  rows.reserve(by_owner.size());
  for (auto& [owner, row] : by_owner) rows.push_back(std::move(row));
  return rows;
}

}  // namespace

Frame without_line(Frame frame) {
  frame.line = frame.function_line;
  frame.inlined = frame.jit = false;
  if (frame.kind == Kind::kNative) frame.file.clear();
  return frame;
}

std::vector<Row> group(const View& view, std::span<const Sample> samples,
                       Grouping grouping) {
  std::vector<Row> rows;
  if (grouping == Grouping::kStack) {
    rows = group_by_stack(view.stacks(), samples);
  } else if (grouping == Grouping::kKernel) {
    rows = group_by_kernel(view.stacks(), samples);
  } else if (grouping == Grouping::kPhase) {
    rows = group_by_phase(view.stacks(), samples);
  } else if (is_by_owner(grouping)) {
    rows = group_by_owner(view, samples, grouping);
  } else {
    return group_by_frame(view.stacks(), samples, grouping);
  }
  std::ranges::stable_sort(rows, std::greater(), [](const Row& row) {
    return std::pair(row.self, row.total);
  });
  return rows;
}

std::uint64_t sum(std::span<const Sample> samples) {
  std::uint64_t total = 0;
  for (const Sample& sample : samples) total += sample.value;
  return total;
}

}  // namespace gpuprof::analysis
