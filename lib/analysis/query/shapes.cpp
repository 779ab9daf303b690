#include "lib/analysis/query/shapes.h"

#include <algorithm>

namespace gpuprof::analysis {
namespace {

bool has_shapes(const View& view, std::uint32_t thread) {
  const Profile& profile = view.profile();
  const Thread& record = profile.threads[thread];
  return view.is_selected(record) &&
         profile.captures[view.process_of(record).capture].has_shapes;
}

void add_calls(OperatorCalls& sum, const OperatorCalls& part) {
  sum.calls += part.calls;
  sum.host_ns += part.host_ns;
  sum.gpu_ns += part.gpu_ns;
  sum.cpu_flops += part.cpu_flops;
  sum.gpu_flops += part.gpu_flops;
}

// By stack, for those with an operator's own calls.
std::map<StackId, OperatorCalls> calls_by_stack(const View& view) {
  const Profile& profile = view.profile();
  std::map<StackId, OperatorCalls> by_stack;
  for (const OperatorCell& cell : profile.operators) {
    if (!has_shapes(view, cell.thread) || cell.stack == kEmptyStack) continue;
    add_calls(by_stack[cell.stack],
              {.calls = cell.calls, .host_ns = cell.time_ns});
  }
  if (by_stack.empty()) return by_stack;

  // The copy of a forward operator above a node has no calls, and gets nothing.
  const auto add_to_callers = [&](StackId stack, const OperatorCalls& part) {
    for (; stack != kEmptyStack; stack = profile.stacks.caller(stack)) {
      const auto found = by_stack.find(stack);
      if (found != by_stack.end()) add_calls(found->second, part);
    }
  };
  for (const OperatorCell& cell : profile.operators) {
    if (cell.flops == 0 || !has_shapes(view, cell.thread)) continue;
    add_to_callers(cell.stack, cell.is_on_gpu
                                   ? OperatorCalls{.gpu_flops = cell.flops}
                                   : OperatorCalls{.cpu_flops = cell.flops});
  }
  for (const EventCell& cell : profile.events) {
    if (profile.event_types[cell.type].source == Source::kGpu &&
        has_shapes(view, cell.thread)) {
      add_to_callers(cell.stack, {.gpu_ns = cell.time_ns});
    }
  }
  return by_stack;
}

bool is_within_its_kind(const StackTree& stacks, StackId stack,
                        const std::map<StackId, OperatorCalls>& calls) {
  const std::string& name = stacks.top(stack).name;
  while ((stack = stacks.caller(stack)) != kEmptyStack) {
    if (stacks.top(stack).name == name && calls.contains(stack)) return true;
  }
  return false;
}

}  // namespace

std::optional<double> OperatorCalls::flops_per_second() const {
  const std::uint64_t time = gpu_flops > 0 ? gpu_ns : host_ns;
  if (time == 0 || (cpu_flops > 0) == (gpu_flops > 0)) return std::nullopt;
  return static_cast<double>(flops()) / to_seconds(static_cast<Nanos>(time));
}

std::map<std::string_view, OperatorShapes> shapes_of(const View& view) {
  const StackTree& stacks = view.profile().stacks;
  const std::map<StackId, OperatorCalls> by_stack = calls_by_stack(view);
  std::map<std::pair<std::string_view, std::string_view>, OperatorCalls> sums;
  for (const auto& [stack, calls] : by_stack) {
    if (is_within_its_kind(stacks, stack, by_stack)) continue;
    const Frame& frame = stacks.top(stack);
    add_calls(sums[{frame.name, frame.qualified_name}], calls);
  }
  std::map<std::string_view, OperatorShapes> by_name;
  for (auto& [key, calls] : sums) {
    OperatorShapes& shapes = by_name[key.first];
    calls.inputs = key.second;
    add_calls(shapes.all, calls);
    shapes.by_inputs.push_back(calls);
  }
  const bool by_gpu = view.options().metric == Metric::kGpu;
  for (auto& [name, shapes] : by_name) {
    std::ranges::stable_sort(
        shapes.by_inputs, std::greater(),
        by_gpu ? &OperatorCalls::gpu_ns : &OperatorCalls::host_ns);
  }
  return by_name;
}

std::vector<Sample> flop_samples(const View& view) {
  const Metric metric = view.options().metric;
  std::vector<Sample> samples;
  if (metric != Metric::kGpu && metric != Metric::kWall) return samples;
  for (const OperatorCell& cell : view.profile().operators) {
    if (cell.flops > 0 && cell.is_on_gpu == (metric == Metric::kGpu) &&
        has_shapes(view, cell.thread)) {
      samples.push_back({&view.profile().threads[cell.thread], nullptr,
                         view.shown_stack(cell.stack), cell.flops});
    }
  }
  return samples;
}

std::vector<Sample> operator_time_samples(const View& view) {
  const Profile& profile = view.profile();
  const StackTree& stacks = profile.stacks;
  std::vector<bool> is_call(stacks.size());
  for (const OperatorCell& cell : profile.operators) {
    is_call[cell.stack] = stacks.top(cell.stack).kind == Frame::Kind::kOperator;
  }
  std::vector<bool> is_within_call(stacks.size());
  for (StackId id = 1; id < stacks.size(); ++id) {
    is_within_call[id] =
        is_call[stacks.caller(id)] || is_within_call[stacks.caller(id)];
  }
  std::vector<Sample> samples;
  for (const OperatorCell& cell : profile.operators) {
    if (is_call[cell.stack] && !is_within_call[cell.stack] &&
        has_shapes(view, cell.thread)) {
      samples.push_back({&profile.threads[cell.thread], nullptr,
                         view.shown_stack(cell.stack), cell.time_ns});
    }
  }
  return samples;
}

}  // namespace gpuprof::analysis
