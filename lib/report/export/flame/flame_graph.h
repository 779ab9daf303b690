// An SVG flame graph, plain or differential, with its root at the top.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/report/export/labelled_stacks.h"
#include "lib/report/output.h"

namespace gpuprof::report {

// What a differential flame graph says about one box.
struct FlameNote {
  // From -1, deep blue for less, through 0, grey, to 1, deep red for more.
  double change = 0;
  std::string text = {};  // Added to the tooltip.
};

// Its texts may hold any bytes.
struct FlameGraph {
  std::string title;
  std::string subtitle = {};  // A legend, say.
  std::string unit = {};      // Of the values: "µs", "samples", "bytes".
  // Asked once for each box that is drawn, with the labels from the root to
  // that box. Without it, a box takes its colour from its label.
  std::function<FlameNote(std::span<const std::uint32_t> path)> note = {};
};

// The values give the widths. The stacks may come in any order, and repeat.
void write_flame_graph(const LabelledStacks& labelled, const FlameGraph& graph,
                       Output& output);

}  // namespace gpuprof::report
