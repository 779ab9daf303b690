#include "lib/analysis/diff/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "lib/capture/markers.h"

namespace gpuprof::diff {
namespace {

using analysis::Grouping;
using profile::Frame;
using profile::kEmptyStack;
using profile::StackId;

bool has_own_row(const Frame& frame, Grouping grouping) {
  if (frame.kind == Frame::Kind::kModule) return grouping == Grouping::kStack;
  if (grouping == Grouping::kOperator) {
    return frame.kind == Frame::Kind::kOperator;
  }
  return (grouping != Grouping::kLine && grouping != Grouping::kOwnLine) ||
         frame.kind == Frame::Kind::kPython ||
         frame.is_marker(capture::kUnsettled) ||
         frame.is_marker(capture::kLaunchNotSeen) ||
         frame.is_marker(capture::kUnattributed) ||
         profile::is_owner_marker(frame);
}

// Finds each part's row, under a key that both captures share.
class Sorter {
 public:
  Sorter(const Comparison& comparison, Grouping grouping)
      : comparison_(comparison), grouping_(grouping) {}

  std::uint32_t key_of(const Part& part) {
    if (is_by_owner()) {
      const auto [entry, added] = thread_keys_.try_emplace(part.thread);
      if (added) {
        entry->second =
            name_keys_.try_emplace(owner_name(part), name_keys_.size())
                .first->second;
      }
      return entry->second;
    }
    const auto [entry, added] = stack_keys_[part.side].try_emplace(part.stack);
    if (added) entry->second = key_of_stack(part);
    return entry->second;
  }

  Frame frame_of(const Part& part) const {
    if (is_by_owner()) return {.name = owner_name(part)};
    const StackId owner = owner_of(part);
    if (owner == kEmptyStack) {
      return {.name = std::string(grouping_ == Grouping::kOperator
                                      ? "[no operator]"
                                      : capture::kNoPythonFrames)};
    }
    const profile::StackTree& stacks = stacks_of(part);
    Frame frame;
    if (grouping_ == Grouping::kStack) {
      for (const profile::FrameId id : stacks.frames(owner)) {
        frame.name +=
            (frame.name.empty() ? "" : ";") + analysis::label(stacks.frame(id));
      }
      return frame;
    }
    frame = stacks.top(owner);
    if (grouping_ == Grouping::kFunction) frame.line = frame.function_line;
    if (frame.kind != Frame::Kind::kNative) return frame;
    return {.kind = frame.kind, .name = frame.name, .library = frame.library};
  }

 private:
  bool is_by_owner() const {
    return grouping_ == Grouping::kThread || grouping_ == Grouping::kRank;
  }

  const profile::StackTree& stacks_of(const Part& part) const {
    return comparison_.view(part.side).stacks();
  }

  std::string owner_name(const Part& part) const {
    const analysis::View& view = comparison_.view(part.side);
    if (grouping_ == Grouping::kThread) return kind_of(view, *part.thread);
    const std::optional<int> rank = view.process_of(*part.thread).rank;
    return rank ? fmt::format("rank {}", *rank) : "[no rank]";
  }

  // The part's stack up to the frame that gets its amount.
  StackId owner_of(const Part& part) const {
    const profile::StackTree& stacks = stacks_of(part);
    StackId owner = kEmptyStack;
    analysis::OwnLineChooser chooser;
    for (StackId at = part.stack; at != kEmptyStack; at = stacks.caller(at)) {
      const Frame& frame = stacks.top(at);
      if (!has_own_row(frame, grouping_)) continue;
      if (grouping_ != Grouping::kOwnLine) return at;
      if (chooser.prefers(frame)) owner = at;
    }
    return owner;
  }

  std::uint32_t key_of_stack(const Part& part) {
    const StackId owner = owner_of(part);
    if (owner == kEmptyStack) return 0;
    const profile::StackTree& stacks = stacks_of(part);
    if (grouping_ != Grouping::kStack) {
      const Identity& same =
          comparison_.identity(part.side, stacks.top_id(owner));
      return grouping_ == Grouping::kFunction ? same.function : same.line;
    }
    std::vector<std::uint32_t> path = stacks.frames(owner);
    for (std::uint32_t& id : path) {
      id = comparison_.identity(part.side, id).line;
    }
    return path_keys_.try_emplace(std::move(path), path_keys_.size() + 1)
        .first->second;
  }

  const Comparison& comparison_;
  Grouping grouping_;
  Both<std::unordered_map<StackId, std::uint32_t>> stack_keys_;
  std::map<const profile::Thread*, std::uint32_t> thread_keys_;
  std::map<std::string, std::uint32_t> name_keys_;
  std::map<std::vector<std::uint32_t>, std::uint32_t> path_keys_;
};

std::vector<Row> judged(const Comparison& comparison, std::vector<Row> rows) {
  const std::size_t tests = std::ranges::count_if(
      rows, [&](const Row& row) { return comparison.can_change(row.measure); });
  for (Row& row : rows) row.change = comparison.judge(row.measure, tests);
  std::ranges::stable_sort(rows, std::greater(), [](const Row& row) {
    return std::pair(row.change.is_real, std::abs(row.change.difference()));
  });
  return rows;
}

}  // namespace

std::string kind_of(const analysis::View& view, const profile::Thread& thread) {
  const profile::Process& process = view.process_of(thread);
  std::string name;
  bool in_number = false;
  for (const char letter : thread.name) {
    const bool follows_digit =
        std::exchange(in_number, letter >= '0' && letter <= '9');
    if (!in_number || !follows_digit) name += in_number ? 'N' : letter;
  }
  if (thread.tid == process.pid) name = "main thread";
  if (process.role.empty() || process.role == "rank") return name;
  return fmt::format("{} of a {}", name, process.role);
}

std::vector<std::vector<const Part*>> split_into_rows(
    const Comparison& comparison, std::span<const Part* const> parts,
    Grouping grouping) {
  Sorter sorter(comparison, grouping);
  std::unordered_map<std::uint32_t, std::size_t> places;
  std::vector<std::vector<const Part*>> rows;
  for (const Part* part : parts) {
    const auto [place, added] =
        places.try_emplace(sorter.key_of(*part), rows.size());
    if (added) rows.emplace_back();
    rows[place->second].push_back(part);
  }
  return rows;
}

std::vector<Row> compare_rows(const Comparison& comparison, Grouping grouping) {
  std::vector<const Part*> all;
  all.reserve(comparison.parts().size());
  for (const Part& part : comparison.parts()) all.push_back(&part);

  const Sorter sorter(comparison, grouping);
  std::vector<Row> rows;
  for (const auto& parts : split_into_rows(comparison, all, grouping)) {
    Row& row = rows.emplace_back(Row{{}, comparison.measure(parts)});
    for (const Part* part : parts) {
      auto& frame = row.frames[part->side];
      if (!frame) frame = sorter.frame_of(*part);
    }
  }
  return judged(comparison, std::move(rows));
}

std::vector<Row> compare_modules(const Comparison& comparison,
                                 analysis::ModuleTreeOptions options) {
  using analysis::ModuleTree;
  const Both<ModuleTree> trees = {
      ModuleTree(comparison.view(kBefore).stacks(), options),
      ModuleTree(comparison.view(kAfter).stacks(), options)};
  // A job's one model is the same in both, whatever its class is now called.
  const bool has_several_models =
      std::max(trees[kBefore].model_count(), trees[kAfter].model_count()) > 1;

  // By name alone, so that a layer lines up with the one that has replaced it.
  std::map<std::string, std::size_t> by_name;
  std::vector<Row> rows;
  Both<std::vector<std::size_t>> row_of;
  for (const std::size_t side : {kBefore, kAfter}) {
    for (const ModuleTree::Node& node : trees[side].nodes()) {
      Frame frame = node.frame;
      const bool is_root = node.depth == 0 && !frame.model.empty();
      if (has_several_models && !is_root && !frame.model.empty()) {
        frame.name.insert(0, frame.model + ":");
      }
      const std::string key = !is_root             ? frame.name
                              : has_several_models ? frame.model + ":"
                                                   : "";
      const auto [entry, added] = by_name.try_emplace(key, rows.size());
      if (added) rows.emplace_back();
      rows[entry->second].frames[side] = std::move(frame);
      row_of[side].push_back(entry->second);
    }
  }

  std::vector<std::vector<const Part*>> parts(rows.size());
  for (const Part& part : comparison.parts()) {
    for (const auto node : trees[part.side].place_of(part.stack).nodes) {
      std::vector<const Part*>& list = parts[row_of[part.side][node]];
      if (list.empty() || list.back() != &part) list.push_back(&part);
    }
  }
  std::vector<Row> seen;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (parts[i].empty()) continue;
    rows[i].measure = comparison.measure(parts[i]);
    seen.push_back(std::move(rows[i]));
  }
  return judged(comparison, std::move(seen));
}

}  // namespace gpuprof::diff
