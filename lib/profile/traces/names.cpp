#include "lib/profile/traces/names.h"

#include <algorithm>
#include <initializer_list>

#include "lib/base/text.h"
#include "lib/frameworks/frame_rules.h"
#include "lib/frameworks/gpu_names.h"
#include "lib/profile/traces/own_export.h"

namespace gpuprof::profile::traces {
namespace {

using Kind = profile::EventType::Kind;
using Words = std::initializer_list<std::string_view>;

bool is_any(std::string_view text, Words words) {
  return std::ranges::find(words, text) != words.end();
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool is_pytorchs_annotation(std::string_view name) {
  return std::ranges::any_of(
      frameworks::kOldAnnotationPrefixes,
      [name](std::string_view prefix) { return name.starts_with(prefix); });
}

// "<built-in method item of Tensor object at 0x7f00>" becomes "Tensor.item".
// With its address, each tensor's method would be a function of its own.
std::optional<std::string> builtin_name(std::string_view text) {
  if (!text.ends_with('>')) return std::nullopt;
  text.remove_suffix(1);
  if (remove_prefix(text, "<built-in function ")) return std::string(text);
  if (!remove_prefix(text, "<built-in method ")) return std::nullopt;
  std::string method(text.substr(0, text.find(' ')));
  text.remove_prefix(method.size());
  remove_prefix(text, " of ");
  const std::string_view owner = text.substr(0, text.find(' '));
  // These are how extension modules hold plain functions.
  if (is_any(owner, {"", "type", "PyCapsule"}) ||
      owner.starts_with("pybind11_builtins.")) {
    return method;
  }
  return std::string(owner) + "." + method;
}

// From "file(line): function".
std::optional<Frame> python_frame(std::string_view text) {
  constexpr std::string_view kAfterLine = "): ";
  for (std::size_t close = text.find(kAfterLine); close != text.npos;
       close = text.find(kAfterLine, close + 1)) {
    const std::size_t open =
        text.substr(0, close).find_last_not_of("-0123456789");
    if (open == text.npos || text[open] != '(') continue;
    const auto line =
        parse_integer<int>(text.substr(open + 1, close - open - 1));
    if (!line) continue;
    const std::string name(text.substr(close + kAfterLine.size()));
    return Frame{.kind = Frame::Kind::kPython,
                 .name = name,
                 .qualified_name = name,
                 .file = std::string(text.substr(0, open)),
                 .line = std::max(*line, 0),
                 .function_line = std::max(*line, 0)};
  }
  return std::nullopt;
}

}  // namespace

[[gnu::flatten]] std::optional<Category> host_category(
    const EventFields& event) {
  const std::string_view category = event.category;
  if (is_any(category, {"python_function", "Python"}) ||
      is_own_category(category)) {
    return Category::kPython;
  }
  if (category == "user_annotation") return Category::kAnnotation;
  if (is_any(category, {"cuda_runtime", "cuda_driver", "Runtime", "runtime"})) {
    return Category::kCall;
  }
  // The second is how torch.autograd.profiler wrote them before Kineto.
  if (is_any(category, {"cpu_op", "Operator", "operator"}) ||
      event.pid == "CPU functions") {
    return is_pytorchs_annotation(event.name) ? Category::kAnnotation
                                              : Category::kOperator;
  }
  return std::nullopt;
}

std::optional<Kind> gpu_kind(const EventFields& event) {
  if (is_any(event.category, {"gpu_memcpy", "Memcpy"})) return Kind::kCopy;
  if (is_any(event.category, {"gpu_memset", "Memset"})) return Kind::kMemset;
  if (!is_any(event.category, {"kernel", "Kernel"})) return std::nullopt;
  if (frameworks::is_amd_copy(event.name)) return Kind::kCopy;
  return frameworks::is_amd_memset(event.name) ? Kind::kMemset : Kind::kKernel;
}

bool is_redundant(std::string_view category) {
  return is_any(category, {"Trace", "overhead", "cuda_sync", "cuda_event",
                           "gpu_user_annotation", "cuda_profiler_range"});
}

Frame frame_of(Category category, std::string_view name) {
  if (category == Category::kPython) {
    if (auto builtin = builtin_name(name)) {
      return {.kind = Frame::Kind::kNative,
              .name = std::move(*builtin),
              .library = "built-in"};
    }
    if (auto frame = python_frame(name)) return std::move(*frame);
  }
  // What is left of Python's events is "nn.Module: Linear_0".
  return {.kind = category == Category::kOperator ? Frame::Kind::kOperator
                  : category == Category::kCall   ? Frame::Kind::kCall
                                                  : Frame::Kind::kRange,
          .name = std::string(name)};
}

Kind call_kind(std::string_view name) {
  using frameworks::ApiCall;
  const ApiCall call = frameworks::api_call_of(name);
  return call == ApiCall::kSync    ? Kind::kSync
         : call == ApiCall::kOther ? Kind::kOtherCall
                                   : Kind::kLaunch;
}

CallSite call_site_of(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == text.npos) return {};
  return {std::string(text.substr(0, colon)),
          parse_integer<int>(text.substr(colon + 1)).value_or(0)};
}

std::string_view plain_thread_name(std::string_view name) {
  const std::size_t open = name.find(" (");
  if (!name.starts_with("thread ") || open == name.npos ||
      !name.ends_with(')')) {
    return name;
  }
  return name.substr(open + 2, name.size() - open - 3);
}

std::uint32_t stream_of(const EventFields& event) {
  if (event.stream) return *event.stream;
  std::string_view tid = event.tid;
  remove_prefix(tid, "stream ");
  return parse_integer<std::uint32_t>(tid).value_or(0);
}

}  // namespace gpuprof::profile::traces
