// Which lines of the model each call in Inductor's generated code stands for.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/frameworks/compile/dynamo_text.h"

namespace gpuprof::frameworks::compile {

// What Inductor keeps of a graph.
struct GraphTexts {
  std::string wrapper;  // The generated file.
  std::string nodes;    // The graph, printed.
  // For each step of its schedule, the wrapper's next line at that moment, and
  // the traceback of the step's last operation.
  std::vector<std::pair<int, std::string>> line_map;
};

struct CallOrigin {
  std::string kernel;  // Or the library's operator.
  // Of the line with the most operations in it. Empty if that is unknown.
  Traceback traceback = {};
  bool has_callers = true;  // Otherwise that is only its innermost frame.
  bool is_fused = false;    // It may do the work of other lines too.
  std::vector<TracedLine> fused_with = {};  // Those that are known.
};

// Whether a function of a generated file is one that calls the kernels.
constexpr bool runs_graph(std::string_view function) {
  return function == "call" || function.starts_with("partition_");
}

// By line of the wrapper. Any texts are safe to pass, and those that do not fit
// together give nothing.
std::map<int, CallOrigin> origins_of_calls(const GraphTexts& texts);

}  // namespace gpuprof::frameworks::compile
