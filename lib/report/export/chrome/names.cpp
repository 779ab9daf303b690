#include "lib/report/export/chrome/names.h"

#include <fmt/format.h>

#include "lib/capture/markers.h"
#include "lib/frameworks/gpu_names.h"
#include "lib/frameworks/torch/module_names.h"
#include "lib/report/export/json_text.h"

namespace gpuprof::report {
namespace {

using profile::EventType;
using profile::Frame;
using profile::Source;

std::string_view category_of(const EventType& type, std::string_view name) {
  if (type.source == Source::kRange) return "user_annotation";
  if (type.source == Source::kCall) {
    return frameworks::is_driver_call(name) ? "cuda_driver" : "cuda_runtime";
  }
  return type.kind == EventType::Kind::kCopy     ? "gpu_memcpy"
         : type.kind == EventType::Kind::kMemset ? "gpu_memset"
                                                 : "kernel";
}

std::string arguments_of_work(const EventType& type,
                              const profile::EventCell& cell) {
  std::string text =
      fmt::format(R"("device":{},"stream":{})", type.device, type.stream);
  if (type.graph != 0) text += fmt::format(R"(,"graph id":{})", type.graph);
  if (!type.grid.empty()) {
    text += fmt::format(R"(,"grid":[{}],"block":[{}])",
                        fmt::join(type.grid, ","), fmt::join(type.block, ","));
  }
  // A profile keeps only the sum of a cell's bytes.
  if (cell.count == 1 && cell.bytes > 0) {
    text += fmt::format(R"(,"bytes":{})", cell.bytes);
  }
  return text;
}

// A whole stack for each call would multiply the size of the file.
std::string arguments_of_call(const profile::StackTree& tree,
                              profile::StackId stack) {
  const auto is_python = [](const Frame& frame) {
    return frame.kind == Frame::Kind::kPython && !frame.file.empty();
  };
  const Frame* line = tree.innermost(
      stack, [&](const Frame& frame) { return frame.traits.is_own; });
  if (line == nullptr) line = tree.innermost(stack, is_python);
  if (line == nullptr) return {};
  const Frame* inferred = tree.innermost(stack, [](const Frame& frame) {
    return frame.is_marker(capture::kInferred);
  });
  return fmt::format(R"("called from":{}{})",
                     json_string(analysis::label(*line)),
                     inferred != nullptr ? R"(,"inferred":true)" : "");
}

}  // namespace

std::string what_is(std::string_view category, std::string_view name) {
  return fmt::format(R"("cat":"{}","name":{})", category, json_string(name));
}

std::string what_is(const Frame& frame, bool with_line) {
  switch (frame.kind) {
    case Frame::Kind::kPython:
      if (frame.file.empty()) return what_is("python_function", frame.name);
      return what_is("python_function",
                     fmt::format("{}({}): {}", frame.file,
                                 with_line ? frame.line : frame.function_line,
                                 frame.name));
    case Frame::Kind::kOperator:
      return what_is("cpu_op", frame.name);
    case Frame::Kind::kNative:
      return what_is("native_function", analysis::label(frame));
    case Frame::Kind::kRange:
      return what_is("user_annotation", frame.name);
    case Frame::Kind::kModule:
      return what_is(
          "python_function",
          fmt::format("{}{}", frameworks::kTracedModulePrefix, frame.name));
    default:
      return what_is("marker", frame.name);
  }
}

std::string what_is(const profile::State& state) {
  constexpr std::string_view kCategory = "thread_state";
  switch (state.activity) {
    case profile::Activity::kGilWait:
      return what_is(kCategory, "[waiting for the GIL]");
    case profile::Activity::kBlocked:
      return what_is(kCategory,
                     state.syscall.empty()
                         ? "[blocked]"
                         : fmt::format("[blocked in {}]", state.syscall));
    case profile::Activity::kStopped:
      return what_is(kCategory, "[stopped]");
    default:
      return {};
  }
}

CellText describe_events(const analysis::View& view,
                         const profile::EventCell& cell) {
  const profile::Profile& profile = view.profile();
  const EventType& type = profile.event_types[cell.type];
  const std::string& name = profile.stacks.frame(type.frame).name;
  return {what_is(category_of(type, name), name),
          type.source == Source::kGpu
              ? arguments_of_work(type, cell)
              : arguments_of_call(view.stacks(), view.shown_stack(cell.stack))};
}

}  // namespace gpuprof::report
