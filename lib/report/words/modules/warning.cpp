#include "lib/report/words/modules/warning.h"

#include <algorithm>

#include "lib/analysis/query/modules/module_tree.h"

namespace gpuprof::report {

std::optional<profile::Notice> module_warning(const analysis::View& view) {
  using analysis::ModuleTree;
  const bool is_trace =
      std::ranges::any_of(view.profile().captures, &profile::Capture::is_trace);
  const ModuleTree tree(view.stacks());
  if (!tree.has_modules()) {
    return profile::Notice{
        "no call of a torch.nn.Module was seen",
        is_trace ? "take the trace with with_stack=True"
                 : "capture while the model runs, on PyTorch 2.1 or later"};
  }
  bool has_backward = false;
  for (const analysis::Sample& sample : view.samples()) {
    const ModuleTree::Place& place = tree.place_of(sample.stack);
    if (place.pass == analysis::Pass::kBackward) return std::nullopt;
    has_backward |= place.innermost == ModuleTree::kUntiedBackward;
  }
  // Memory is recorded by the agent, and what it leaves untied has no forward.
  if (!has_backward || is_of_memory(view.options().metric)) return std::nullopt;
  return profile::Notice{
      "the backward pass is not divided among the modules",
      !is_trace && view.options().metric != analysis::Metric::kGpu &&
              std::ranges::count(view.profile().event_types,
                                 profile::Source::kGpu,
                                 &profile::EventType::source) > 0
          ? "on a GPU only its kernels are: pass --metric gpu"
          : "that needs the agent: capture with --inject, or use `gpuprof "
            "run`"};
}

}  // namespace gpuprof::report
