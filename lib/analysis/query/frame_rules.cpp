#include "lib/analysis/query/frame_rules.h"

#include <algorithm>
#include <array>
#include <span>

namespace gpuprof::analysis {
namespace {

struct Overload {
  std::string_view structure;
  std::string_view name;
};

// Sorted, and only where the two names differ.
constexpr auto kOverloads = std::to_array<Overload>({
#include "lib/analysis/query/operators_generated.inc"
});

constexpr std::array kDispatcherPrefixes = {
    "c10::impl::",
    "c10::Dispatcher::",
    "c10::KernelFunction::",
    "c10::BoxedKernel::",
    "c10::callUnboxedKernelFunction",
    "c10::TypedOperatorHandle",
    "at::redispatch::",
    "at::(anonymous namespace)::wrapper_",
    "at::(anonymous namespace)::(anonymous namespace)::wrapper_",
    "torch::autograd::VariableType::",
    "torch::ADInplaceOrView::",
    "torch::autograd::Node::operator()",
};

// CPython's API and its call machinery. What remains implements something that
// the program asked for, such as time_sleep or builtin_sum.
constexpr std::array kInterpreterPrefixes = {
    "Py",
    "_Py",
    "py",
    "_TAIL_CALL",
    "cfunction_",
    "method_",
    "slot_",
    "wrap",
    "run_",
    "gen_",
    "type_call",
    "thread_run",
    "t_bootstrap",
    "call_function",
    "do_call",
    "function_code",
    "main",
    "builtin_exec",
    "builtin_eval",
    "partial_call",
    "object_vacall",
    "_start",
};

bool starts_with_any(std::string_view text,
                     std::span<const char* const> prefixes) {
  return std::ranges::any_of(prefixes, [text](const char* prefix) {
    return text.starts_with(prefix);
  });
}

// The identifier in "PREFIX identifier SUFFIX".
std::optional<std::string_view> between(std::string_view text,
                                        std::string_view prefix,
                                        std::string_view suffix) {
  if (!text.starts_with(prefix)) return std::nullopt;
  text.remove_prefix(prefix.size());
  if (!text.ends_with(suffix)) return std::nullopt;
  text.remove_suffix(suffix.size());
  if (text.find(':') != text.npos) return std::nullopt;
  return text;
}

std::optional<std::string_view> redispatched(std::string_view function) {
  return between(function, "at::_ops::", "::redispatch");
}

}  // namespace

bool is_redispatch(std::string_view function) {
  return redispatched(function).has_value();
}

std::optional<std::string> operator_entered_by(std::string_view function) {
  for (const auto structure :
       {between(function, "at::_ops::", "::call"), redispatched(function)}) {
    if (!structure) continue;
    const auto* found = std::ranges::lower_bound(kOverloads, *structure, {},
                                                 &Overload::structure);
    return "aten::" + std::string(found != kOverloads.end() &&
                                          found->structure == *structure
                                      ? found->name
                                      : *structure);
  }
  if (const auto node =
          between(function, "torch::autograd::generated::", "::apply")) {
    return std::string(*node);
  }
  if (function == "torch::autograd::AccumulateGrad::apply") {
    return "torch::autograd::AccumulateGrad";
  }
  return std::nullopt;
}

bool is_plumbing(const Frame& frame) {
  if (frame.name.starts_with(".plt") ||
      starts_with_any(frame.name, kDispatcherPrefixes)) {
    return true;
  }
  return frame.interpreter &&
         (frame.name.empty() || frame.inlined ||
          starts_with_any(frame.name, kInterpreterPrefixes) ||
          frame.name.find("vectorcall") != std::string::npos);
}

std::string without_template_arguments(std::string_view function) {
  std::string result;
  int depth = 0;
  for (const char c : function) {
    // These brackets, and those of "operator->", are part of a name.
    const bool in_operator = depth == 0 && (result.ends_with("operator") ||
                                            result.ends_with("operator<"));
    if (c == '>' && depth > 0) --depth;
    if (depth == 0) result += c;
    if (c == '<' && !in_operator) ++depth;
  }
  return depth == 0 ? result : std::string(function);
}

bool is_own_code(std::string_view file) {
  constexpr std::array kInstalled = {
      "/site-packages/", "/dist-packages/", "/lib/python3",   "/lib64/python3",
      "<frozen ",        "<eval_with_key>", "/torchinductor_"};
  // PyTorch's traces leave out the folder that a module is installed in. These
  // are the ones that most often stand between a job's own frames.
  constexpr std::array kBare = {
      "torch/",       "collections/",  "concurrent/futures/",
      "importlib/",   "logging/",      "multiprocessing/",
      "abc.py",       "contextlib.py", "copy.py",
      "enum.py",      "functools.py",  "inspect.py",
      "os.py",        "queue.py",      "runpy.py",
      "selectors.py", "threading.py",  "typing.py"};
  return std::ranges::none_of(
             kBare,
             [file](const char* start) { return file.starts_with(start); }) &&
         std::ranges::none_of(kInstalled, [file](const char* part) {
           return file.find(part) != file.npos;
         });
}

}  // namespace gpuprof::analysis
