#include "lib/analysis/query/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lib/capture/markers.h"

namespace gpuprof::analysis {
namespace {

using Kind = Frame::Kind;

// The row that a frame counts towards, if any.
std::optional<Frame> row_of(const Frame& frame, Grouping grouping) {
  if (grouping == Grouping::kOperator) {
    if (frame.kind != Kind::kOperator) return std::nullopt;
    return frame;
  }
  if (grouping != Grouping::kFunction) {
    // The line above this marker is a caller, and must not get the self time.
    if (frame.kind != Kind::kPython && !frame.is_marker(capture::kUnsettled) &&
        !frame.is_marker(capture::kLaunchNotSeen) &&
        !frame.is_marker(capture::kUnattributed)) {
      return std::nullopt;
    }
    return frame;
  }
  Frame function = frame;
  function.line = frame.function_line;
  function.inlined = false;
  if (frame.kind == Kind::kNative) function.file.clear();
  return function;
}

void add_self(Row& row, const Sample& sample) {
  row.self += sample.value;
  if (sample.events == nullptr) return;
  row.events += sample.events->count;
  row.bytes += sample.events->bytes;
}

void add_self(Row& row, const Row& part) {
  row.self += part.self;
  row.events += part.events;
  row.bytes += part.bytes;
}

std::map<StackId, Row> values_by_stack(std::span<const Sample> samples) {
  std::map<StackId, Row> values;
  for (const Sample& sample : samples) add_self(values[sample.stack], sample);
  return values;
}

std::vector<Row> group_by_kernel(const StackTree& stacks,
                                 std::span<const Sample> samples) {
  std::map<FrameId, Row> by_name;
  for (const Sample& sample : samples) {
    if (sample.events == nullptr) continue;
    Row& row = by_name[stacks.top_id(sample.stack)];
    add_self(row, sample);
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

std::vector<Row> group_by_frame(const StackTree& stacks,
                                std::span<const Sample> samples,
                                Grouping grouping) {
  struct Tally {
    Row row;
    StackId last_stack = kEmptyStack;  // Recursion counts once.
    bool own = false;
  };
  std::map<Frame, Tally> tallies;
  std::unordered_map<FrameId, Tally*> by_frame;
  const auto tally_of = [&](FrameId id) {
    const auto [entry, added] = by_frame.try_emplace(id);
    const auto row = added ? row_of(stacks.frame(id), grouping) : std::nullopt;
    if (row) {
      entry->second = &tallies[*row];
      entry->second->own = row->traits.is_own;
    }
    return entry->second;
  };
  const Frame none{.name = std::string(grouping == Grouping::kOperator
                                           ? "[no operator]"
                                           : capture::kNoPythonFrames)};

  for (const auto& [stack, value] : values_by_stack(samples)) {
    Tally* owner = nullptr;
    for (StackId at = stack; at != kEmptyStack; at = stacks.caller(at)) {
      Tally* tally = tally_of(stacks.top_id(at));
      if (tally == nullptr) continue;
      if (owner == nullptr ||
          (grouping == Grouping::kOwnLine && !owner->own && tally->own)) {
        owner = tally;
      }
      if (std::exchange(tally->last_stack, stack) != stack) {
        tally->row.total += value.self;
      }
    }
    if (owner == nullptr) (owner = &tallies[none])->row.total += value.self;
    add_self(owner->row, value);
  }

  std::vector<Row> rows;
  rows.reserve(tallies.size());
  for (const auto& [frame, tally] : tallies) {
    rows.emplace_back(tally.row).frame = frame;
  }
  return rows;
}

std::vector<Row> group_by_stack(const StackTree& stacks,
                                std::span<const Sample> samples) {
  // Stacks that differ only in native lines read the same.
  std::map<std::string, Row> by_text;
  for (const auto& [stack, value] : values_by_stack(samples)) {
    std::string text;
    for (const FrameId id : stacks.frames(stack)) {
      text += (text.empty() ? "" : ";") + label(stacks.frame(id));
    }
    Row& row = by_text[text];
    add_self(row, value);
    row.total = row.self;
    if (const Frame* line = stacks.innermost(stack, [](const Frame& frame) {
          return frame.kind == Kind::kPython;
        })) {
      row.frame.file = line->file;
      row.frame.line = line->line;
    }
  }
  std::vector<Row> rows;
  rows.reserve(by_text.size());
  for (auto& [text, row] : by_text) {
    rows.emplace_back(std::move(row)).frame.name = text;
  }
  return rows;
}

std::vector<Row> group_by_owner(const View& view,
                                std::span<const Sample> samples,
                                Grouping grouping) {
  std::map<std::pair<const Thread*, std::optional<int>>, Row> by_owner;
  for (const Sample& sample : samples) {
    const std::optional<int> rank = view.process_of(*sample.thread).rank;
    const Thread* thread =
        grouping == Grouping::kThread ? sample.thread : nullptr;
    Row& row = by_owner[{thread, rank}];
    if (row.frame.name.empty()) {
      row.thread = thread;
      row.frame.name = thread != nullptr ? thread->name
                       : rank            ? fmt::format("rank {}", *rank)
                                         : "[no rank]";
    }
    add_self(row, sample);
    row.total = row.self;
    if (sample.state != nullptr) row.states[*sample.state] += sample.value;
  }
  std::vector<Row> rows;
  rows.reserve(by_owner.size());
  for (auto& [owner, row] : by_owner) rows.push_back(std::move(row));
  return rows;
}

}  // namespace

std::vector<Row> group(const View& view, std::span<const Sample> samples,
                       Grouping grouping) {
  std::vector<Row> rows;
  if (grouping == Grouping::kStack) {
    rows = group_by_stack(view.stacks(), samples);
  } else if (grouping == Grouping::kKernel) {
    rows = group_by_kernel(view.stacks(), samples);
  } else if (grouping == Grouping::kThread || grouping == Grouping::kRank) {
    rows = group_by_owner(view, samples, grouping);
  } else {
    rows = group_by_frame(view.stacks(), samples, grouping);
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
