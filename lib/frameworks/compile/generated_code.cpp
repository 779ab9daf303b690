#include "lib/frameworks/compile/generated_code.h"

#include <algorithm>
#include <optional>
#include <set>

#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/compile/fx_graph.h"
#include "lib/frameworks/compile/scan.h"

namespace gpuprof::frameworks::compile {
namespace {

constexpr std::size_t kMaxFusedLines = 16;
constexpr std::size_t kLongestKernelName = 256;

struct WrapperCall {
  enum class Kind : std::uint8_t { kCpuKernel, kGpuKernel, kLibrary };

  Kind kind = Kind::kLibrary;
  std::string_view name;
  int line = 0;
  std::vector<Traceback> steps = {};  // Of the schedule.
};

std::optional<WrapperCall> call_in(std::string_view statement) {
  using Kind = WrapperCall::Kind;
  const std::string_view word = first_word(statement);
  const std::string_view rest = statement.substr(word.size());
  if (word.empty()) return std::nullopt;
  if (word.starts_with("cpp_") && rest.starts_with('(')) {
    return WrapperCall{Kind::kCpuKernel, word};
  }
  if (rest.starts_with(".run(")) return WrapperCall{Kind::kGpuKernel, word};

  const std::string_view value =
      rest.starts_with(" = ") ? rest.substr(3) : statement;
  const std::string_view callee = before(value, "(");
  if (callee.starts_with(kKernelCall)) {
    std::string_view name = callee.substr(kKernelCall.size());
    if (name == "bias_addmm") name = "addmm";
    return WrapperCall{Kind::kLibrary, name};
  }
  if (callee.starts_with(kOperatorCall) || callee.starts_with("aten.")) {
    const std::string_view qualified =
        callee.starts_with("aten.") ? callee : after(callee, kOperatorCall);
    return WrapperCall{Kind::kLibrary, first_word(after(qualified, "."))};
  }
  // These are steps of the schedule too. The last takes one of a call's
  // results.
  if (callee.ends_with(".copy_") || callee.ends_with(".item") ||
      (value.starts_with("buf") && value.ends_with(']'))) {
    return WrapperCall{Kind::kLibrary, {}};
  }
  return std::nullopt;
}

std::vector<WrapperCall> calls_in(std::string_view wrapper) {
  std::vector<WrapperCall> calls;
  bool in_function = false;
  int number = 0;
  for (const std::string_view line : lines_in(wrapper)) {
    ++number;
    const std::string_view statement = trimmed(line);
    if (statement.starts_with("def ")) {
      in_function = runs_graph(first_word(after(statement, "def ")));
    } else if (auto call = in_function ? call_in(statement) : std::nullopt) {
      call->line = number;
      calls.push_back(std::move(*call));
    }
  }
  return calls;
}

void assign_steps(const GraphTexts& texts, std::vector<WrapperCall>& calls) {
  for (const auto& [line, traceback] : texts.line_map) {
    const auto next =
        std::ranges::lower_bound(calls, line, {}, &WrapperCall::line);
    if (next != calls.end()) next->steps.push_back(parse_traceback(traceback));
  }
  // A CPU kernel gathers steps until one comes that it cannot take, and its
  // call is written only after that step's entry in the map. PyTorch's own
  // lookup therefore gives such a kernel the line of the call that follows it.
  for (std::size_t i = 0; i + 1 < calls.size(); ++i) {
    std::vector<Traceback>& steps = calls[i].steps;
    if (calls[i].kind == WrapperCall::Kind::kCpuKernel && steps.size() > 1 &&
        calls[i + 1].steps.empty()) {
      calls[i + 1].steps.push_back(std::move(steps.back()));
      steps.pop_back();
    }
  }
}

CallOrigin origin_of_kernel(const WrapperCall& call, FxGraph& graph) {
  FxGraph::Operations operations;
  std::map<TracedLine, bool> is_found;
  for (const Traceback& step : call.steps) {
    const TracedLine line = step.empty() ? TracedLine{} : step.back();
    is_found[line] |= graph.run_kernel_part(line, operations);
  }
  CallOrigin origin;
  for (const auto& [line, found] : is_found) {
    if (!found) ++operations[line];
    origin.is_fused |= !found;
  }
  const TracedLine& most =
      std::ranges::max_element(operations, {},
                               &FxGraph::Operations::value_type::second)
          ->first;
  if (most.file.empty()) return {};
  // The graph's text has only the innermost frame of each operation, so the
  // callers are known only for a line at which a step ends.
  const auto step = std::ranges::find_if(call.steps, [&](const Traceback& one) {
    return !one.empty() && one.back() == most;
  });
  origin.has_callers = step != call.steps.end();
  origin.traceback = origin.has_callers ? *step : Traceback{most};
  origin.is_fused |= operations.size() > 1;
  for (const auto& [line, count] : operations) {
    if (line != most && !line.file.empty() &&
        origin.fused_with.size() < kMaxFusedLines) {
      origin.fused_with.push_back(line);
    }
  }
  return origin;
}

}  // namespace

std::map<int, CallOrigin> origins_of_calls(const GraphTexts& texts) {
  if (has(texts.wrapper, kTuningBlock)) return {};
  std::vector<WrapperCall> calls = calls_in(texts.wrapper);
  assign_steps(texts, calls);
  std::set<std::string_view> library_calls;
  for (const WrapperCall& call : calls) {
    if (call.kind == WrapperCall::Kind::kLibrary && !call.name.empty()) {
      library_calls.insert(call.name);
    }
  }

  FxGraph graph(texts.nodes, library_calls);
  std::map<int, CallOrigin> origins;
  for (const WrapperCall& call : calls) {
    if (call.steps.empty()) continue;
    CallOrigin origin;
    if (call.kind != WrapperCall::Kind::kLibrary) {
      origin = origin_of_kernel(call, graph);
    } else {
      origin.traceback = call.steps.back();
      if (!call.name.empty()) {
        graph.run_library_call(call.name, origin.traceback.empty()
                                              ? TracedLine{}
                                              : origin.traceback.back());
      }
    }
    origin.kernel = call.name.substr(0, kLongestKernelName);
    if (!origin.traceback.empty()) origins[call.line] = std::move(origin);
  }
  return origins;
}

}  // namespace gpuprof::frameworks::compile
