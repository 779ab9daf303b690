#include <array>

#include "lib/capture/pools.h"
#include "lib/report/export/flame/flame_graph.h"
#include "lib/report/export/writers.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using Kind = profile::Frame::Kind;

std::string_view metric_title(analysis::Metric metric) {
  constexpr std::array kTitles = {
      "Samples",           "Elapsed time",     "CPU time",
      "Time with the GIL", "GPU time",         "Time in CUDA calls",
      "Time in ranges",    "Memory allocated", "Memory live at the end",
      "Memory at the peak"};
  return kTitles.at(static_cast<std::size_t>(metric));
}

std::string legend_of(const analysis::View& view,
                      const LabelledStacks& labelled, std::size_t idle) {
  std::vector<bool> drawn(labelled.labels.size());
  for (const LabelledStacks::Stack& stack : labelled.stacks) {
    for (const std::uint32_t label : stack.labels) drawn[label] = true;
  }
  std::string legend = "Callers are above. Width is the share of ";
  legend += is_of_memory(view.options().metric)
                ? fmt::format("the pool '{}'{}.", view.pool_name(),
                              view.pool_name() == capture::kHostPool
                                  ? ", as estimated from samples"
                                  : "")
            : idle == 0 ? "all threads' total."
                        : fmt::format("the total, without {} (--idle).",
                                      counted(idle, "idle thread"));
  constexpr auto kColours = std::to_array<std::pair<Kind, const char*>>({
      {Kind::kPython, " Orange: Python."},
      {Kind::kModule, " Violet: modules."},
      {Kind::kOperator, " Red: operators."},
      {Kind::kNative, " Blue: native code."},
      {Kind::kGpu, " Green: work on a GPU."},
      {Kind::kCall, " Teal: CUDA calls."},
      {Kind::kRange, " Teal: ranges."},
  });
  for (const auto& [kind, text] : kColours) {
    for (std::size_t label = 0; label < drawn.size(); ++label) {
      if (!drawn[label] || labelled.kinds[label] != kind) continue;
      legend += text;
      break;
    }
  }
  return legend;
}

}  // namespace

void write_svg(const analysis::View& view, const ExportOptions& options,
               Output& output) {
  const analysis::Metric metric = view.options().metric;
  const analysis::ThreadSet idle =
      view.options().idle_threads ? analysis::ThreadSet() : idle_threads(view);
  const LabelledStacks labelled = label_stacks(view, options, ';', idle);
  write_flame_graph(labelled,
                    {.title = fmt::format("gpuprof: {}", metric_title(metric)),
                     .subtitle = legend_of(view, labelled, idle.size()),
                     .unit = metric == analysis::Metric::kSamples ? "samples"
                             : is_of_memory(metric)               ? "bytes"
                                                                  : "µs"},
                    output);
}

}  // namespace gpuprof::report
