#include "lib/frameworks/cython/cython_names.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace gpuprof::frameworks {
namespace {

constexpr std::string_view kCythonPrefix = "__pyx_";
constexpr std::string_view kDecimalDigits = "0123456789";

// Whether a counter stands between a function's scopes and its name.
enum class Counter { kNever, kAlways, kUnlessFirst };

struct CythonKind {
  std::string_view prefix;
  Counter counter = Counter::kNever;
  bool is_wrapper = false;
  std::string_view method = {};  // Then the symbol ends with a class.
};

// The first that fits is taken.
constexpr auto kCythonKinds = std::to_array<CythonKind>({
    {"__pyx_f_"},
    {"__pyx_pf_", Counter::kUnlessFirst},
    {"__pyx_pw_", Counter::kAlways, true},
    {"__pyx_gb_", Counter::kAlways},
    {"__pyx_getprop_", Counter::kNever, true, ".__get__"},
    {"__pyx_setprop_", Counter::kNever, true, ".__set__"},
    {"__pyx_tp_dealloc_", Counter::kNever, true, ".__dealloc__"},
    {"__pyx_tp_new_vectorcall_", Counter::kNever, true, ".__new__"},
    {"__pyx_tp_new_", Counter::kNever, true, ".__new__"},
    {"__pyx_tp_init_", Counter::kNever, true, ".__init__"},
    {"__pyx_tp_vectorcall_", Counter::kNever, true},
    {"__pyx_tp_traverse_", Counter::kNever, false, ".tp_traverse"},
    {"__pyx_tp_clear_", Counter::kNever, false, ".tp_clear"},
});

constexpr auto kCythonCallHelpers = std::to_array<std::string_view>(
    {"__Pyx_PyObject_Call", "__Pyx__PyObject_Call", "__Pyx_PyObject_FastCall",
     "__Pyx_PyFunction_FastCall", "__Pyx_CyFunction_Call",
     "__Pyx_CyFunction_Vectorcall", "__pyx_FusedFunction_call",
     "__Pyx_Coroutine_Send", "__Pyx_Coroutine_AmSend", "__Pyx_Generator_Next"});

// "5numpy_", which this gives as "numpy".
std::optional<std::string_view> take_scope(std::string_view& rest) {
  const std::size_t digits = rest.find_first_not_of(kDecimalDigits);
  const auto length = parse_integer<std::size_t>(rest.substr(0, digits));
  if (!length || digits == rest.npos || *length == 0 ||
      *length >= rest.size() - digits - 1 || rest[digits + *length] != '_') {
    return std::nullopt;
  }
  const std::string_view scope = rest.substr(digits, *length);
  rest.remove_prefix(digits + *length + 1);
  return scope;
}

bool looks_like_class(std::string_view name) {
  const std::size_t first = name.find_first_not_of('_');
  return first != name.npos && name[first] >= 'A' && name[first] <= 'Z';
}

// Each specialisation of a fused function has a prefix such as
// "__pyx_fuse_0_1".
std::string_view without_specialisation(std::string_view symbol) {
  if (!symbol.starts_with("__pyx_fuse_")) return symbol;
  return symbol.substr(std::min(symbol.find(kCythonPrefix, 1), symbol.size()));
}

}  // namespace

std::optional<CythonFunction> cython_function(std::string_view symbol,
                                              std::string_view library) {
  if (!symbol.starts_with(kCythonPrefix)) return std::nullopt;
  constexpr std::string_view kModuleCode = "__pyx_pymod_exec_";
  if (symbol.starts_with(kModuleCode)) {
    return CythonFunction{std::string(symbol.substr(kModuleCode.size())) +
                          ".<module>"};
  }
  std::string_view rest = without_specialisation(symbol);
  const auto* kind = std::ranges::find_if(kCythonKinds, [&](const auto& one) {
    return rest.starts_with(one.prefix);
  });
  if (kind == kCythonKinds.end()) return std::nullopt;
  rest.remove_prefix(kind->prefix.size());

  const std::string_view file = base_name(library);
  const std::string_view module = file.substr(0, file.find('.'));
  std::string name;
  while (true) {
    std::string_view after = rest;
    const auto scope = take_scope(after);
    if (!scope) break;
    // "4load_data" is either function number 4, or "data" in the scope "load".
    // Without a counter, a name is first in its scope, mostly a class or the
    // module, or is a method of a property.
    const bool ends_scopes =
        kDecimalDigits.find(after.front()) == std::string_view::npos;
    const bool is_scope =
        !ends_scopes || name.empty() || kind->counter == Counter::kNever ||
        (kind->counter == Counter::kUnlessFirst &&
         (*scope == module || looks_like_class(*scope) ||
          (after.starts_with("__") && after.ends_with("__"))));
    if (!is_scope) break;
    name.append(*scope).append(".");
    rest = after;
  }
  rest.remove_prefix(
      std::min(rest.find_first_not_of(kDecimalDigits), rest.size()));
  if (name.empty() || rest.empty()) return std::nullopt;
  return CythonFunction{name.append(rest).append(kind->method),
                        kind->is_wrapper};
}

bool is_cython_plumbing(std::string_view symbol) {
  return std::ranges::any_of(kCythonCallHelpers, [symbol](auto helper) {
    return symbol.starts_with(helper);
  });
}

}  // namespace gpuprof::frameworks
