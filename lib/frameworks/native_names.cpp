#include "lib/frameworks/native_names.h"

#include <algorithm>
#include <array>
#include <span>

#include "lib/frameworks/frame_rules.h"

namespace gpuprof::frameworks {
namespace {

struct Overload {
  std::string_view structure;
  std::string_view name;
};

// Sorted, and only where the two names differ.
constexpr auto kOverloads = std::to_array<Overload>({
#include "lib/frameworks/operators_generated.inc"
});

// CPython's API and its call machinery. What remains implements something that
// the program asked for, such as time_sleep or builtin_sum.
constexpr auto kInterpreterPrefixes =
    std::to_array<std::string_view>({"Py",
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
                                     "_start"});

bool starts_with_any(std::string_view text,
                     std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [text](std::string_view prefix) {
    return text.starts_with(prefix);
  });
}

std::optional<std::string_view> identifier_in(std::string_view function,
                                              const OperatorEntry& entry) {
  if (!function.starts_with(entry.prefix)) return std::nullopt;
  function.remove_prefix(entry.prefix.size());
  if (!function.ends_with(entry.suffix)) return std::nullopt;
  function.remove_suffix(entry.suffix.size());
  if (function.find(':') != function.npos) return std::nullopt;
  return function;
}

}  // namespace

bool is_redispatch(std::string_view function) {
  return identifier_in(function, kOperatorRedispatch).has_value();
}

std::optional<std::string> operator_entered_by(std::string_view function) {
  for (const auto structure : {identifier_in(function, kOperatorCall),
                               identifier_in(function, kOperatorRedispatch)}) {
    if (!structure) continue;
    const auto* found = std::ranges::lower_bound(kOverloads, *structure, {},
                                                 &Overload::structure);
    return "aten::" + std::string(found != kOverloads.end() &&
                                          found->structure == *structure
                                      ? found->name
                                      : *structure);
  }
  std::string node = node_entered_by(function);
  if (node.empty()) return std::nullopt;
  return node;
}

bool evaluates_node(std::string_view evaluation, std::string_view node) {
  return node.empty() || evaluation.ends_with(" " + std::string(node));
}

std::string node_entered_by(std::string_view function) {
  if (const auto node = identifier_in(function, kBackwardNode)) {
    return std::string(*node);
  }
  if (function.starts_with(kAccumulateGrad) &&
      function.substr(kAccumulateGrad.size()) == kBackwardNode.suffix) {
    return std::string(kAccumulateGrad);
  }
  return {};
}

bool is_dispatch_plumbing(std::string_view function) {
  return function.starts_with(".plt") ||
         starts_with_any(function, kDispatcherPrefixes);
}

bool is_interpreter_plumbing(std::string_view function) {
  return function.empty() || starts_with_any(function, kInterpreterPrefixes) ||
         function.find("vectorcall") != function.npos;
}

std::string without_template_arguments(std::string_view function) {
  std::string result;
  int depth = 0;
  for (std::size_t i = 0; i < function.size(); ++i) {
    const char c = function[i];
    // These brackets are part of a name: C++'s operators, and Rust's
    // "<Type as Trait>::method" and "module::<impl Type>::method".
    const bool in_name =
        depth == 0 &&
        (result.ends_with("operator") || result.ends_with("operator<") ||
         result.find_first_not_of("<&") == result.npos ||
         function.substr(i).starts_with("<impl "));
    const bool is_arrow = i > 0 && function[i - 1] == '-';
    if (c == '>' && depth > 0 && !is_arrow) --depth;
    if (depth == 0) result += c;
    if (c == '<' && !in_name) ++depth;
  }
  return depth == 0 ? result : std::string(function);
}

}  // namespace gpuprof::frameworks
