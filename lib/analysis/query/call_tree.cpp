#include "lib/analysis/query/call_tree.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "lib/analysis/query/phases.h"

namespace gpuprof::analysis {
namespace {

// Module.__call__ and its helpers would double the depth of a model.
bool is_module_call(const Frame& frame) {
  return frame.kind == Frame::Kind::kPython && frame.traits.is_pytorch &&
         frame.traits.starts.phase == Phase::kForward &&
         frame.name.starts_with('_');
}

// For each stack of the view, the one in `merged` that stands for it.
std::vector<StackId> merge_lines(const View& view, StackTree& merged) {
  const StackTree& stacks = view.stacks();
  std::vector<std::optional<FrameId>> frames(stacks.frame_count());
  for (FrameId id = 0; id < frames.size(); ++id) {
    const Frame& frame = stacks.frame(id);
    if (is_module_call(frame) && !view.options().all_frames) continue;
    frames[id] = merged.intern_classified(
        frame.traits.is_own ? frame : without_line(frame));
  }
  std::vector<StackId> nodes(stacks.size(), kEmptyStack);
  for (StackId id = 1; id < stacks.size(); ++id) {
    const StackId caller = nodes[stacks.caller(id)];
    const std::optional<FrameId> frame = frames[stacks.top_id(id)];
    nodes[id] = frame ? merged.push(caller, *frame) : caller;
  }
  return nodes;
}

struct CallNode {
  std::uint64_t self = 0;
  std::uint64_t total = 0;
  std::uint64_t events = 0;
  std::uint64_t bytes = 0;
  std::vector<StackId> callees = {};
};

}  // namespace

std::vector<Row> call_tree(const View& view, std::span<const Sample> samples) {
  StackTree merged;
  const std::vector<StackId> ids = merge_lines(view, merged);
  std::vector<CallNode> nodes(merged.size());
  for (const Sample& sample : samples) {
    CallNode& node = nodes[ids[sample.stack]];
    node.self += sample.value;
    if (sample.events == nullptr) continue;
    node.events += sample.events->count;
    node.bytes += sample.events->bytes;
  }
  for (StackId id = merged.size() - 1; id != kEmptyStack; --id) {
    nodes[id].total += nodes[id].self;
    if (nodes[id].total == 0) continue;
    nodes[merged.caller(id)].total += nodes[id].total;
    nodes[merged.caller(id)].callees.push_back(id);
  }

  const auto only_passes_on = [&](StackId id) {
    const Frame& frame = merged.top(id);
    const StackId caller = merged.caller(id);
    const bool is_landmark =
        frame.traits.is_own || frame.kind == Frame::Kind::kOperator ||
        frame.kind == Frame::Kind::kModule || frame.name == "forward" ||
        (caller != kEmptyStack && merged.top(caller).traits.is_own);
    return !view.options().all_frames && !is_landmark && nodes[id].self == 0 &&
           nodes[id].callees.size() == 1;
  };
  std::vector<Row> rows;
  std::vector<std::pair<StackId, std::uint32_t>> pending = {{kEmptyStack, 0}};
  while (!pending.empty()) {
    auto [id, depth] = pending.back();
    pending.pop_back();
    CallNode& node = nodes[id];
    if (id != kEmptyStack && !only_passes_on(id)) {
      rows.push_back({.frame = merged.top(id),
                      .self = node.self,
                      .total = node.total,
                      .depth = depth++,
                      .events = node.events,
                      .bytes = node.bytes});
    }
    std::ranges::stable_sort(
        node.callees, {}, [&](StackId callee) { return nodes[callee].total; });
    for (const StackId callee : node.callees) {
      pending.emplace_back(callee, depth);
    }
  }
  return rows;
}

void prune_call_tree(std::vector<Row>& rows, std::size_t limit) {
  if (rows.size() <= limit) return;
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  // Stable, so that a caller goes before a callee with the same total.
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t row) { return rows[row].total; });
  order.resize(limit);
  std::ranges::sort(order);
  std::vector<Row> kept;
  kept.reserve(limit);
  for (const std::size_t row : order) kept.push_back(std::move(rows[row]));
  rows = std::move(kept);
}

}  // namespace gpuprof::analysis
