#include "daemon/sampler/stack_interner.h"

#include "daemon/native/merge.h"
#include "lib/capture/markers.h"
#include "lib/os/process.h"

namespace gpuprof::sampler {
namespace {

using capture::StackId;

// Recompiled code and large libraries bring new keys without end.
constexpr std::size_t kMaxRemembered = 100'000;

}  // namespace

void StackInterner::forget() {
  python_frames_.clear();
  symbols_.clear();
  markers_.clear();
  remembered_ = 0;
}

StackId StackInterner::with_marker(StackId stack, std::string_view marker) {
  const auto [entry, added] = markers_.try_emplace(marker);
  if (added) entry->second = builder_.marker(marker);
  return builder_.stack(stack, entry->second);
}

StackId StackInterner::with_python(StackId stack, const cpython::Frame& frame) {
  const cpython::Code& code = *frame.code;
  const auto [entry, added] =
      python_frames_.try_emplace({code.serial, frame.line});
  if (added) {
    v1::Frame record;
    record.set_kind(v1::Frame::PYTHON);
    record.set_name(builder_.string(code.name));
    record.set_qualified_name(builder_.string(code.qualified_name));
    record.set_file(builder_.string(code.file));
    record.set_line(std::max(frame.line, 0));
    record.set_function_line(std::max(code.first_line, 0));
    entry->second = builder_.frame(record);
    ++remembered_;
  }
  stack = builder_.stack(stack, entry->second);
  return code.truncated ? with_marker(stack, capture::kTruncated) : stack;
}

StackId StackInterner::with_inner_markers(StackId stack,
                                          const Condition& condition) {
  if (condition.collecting) stack = with_marker(stack, capture::kGc);
  if (condition.unsettled) stack = with_marker(stack, capture::kUnsettled);
  return stack;
}

const StackInterner::Symbols& StackInterner::symbols_at(
    Address pc, const native::CodeMap& code, native::Unwinder* unwinder) {
  const native::CodeRange* range = os::find_range(code, pc);
  const std::shared_ptr<native::Module> none;
  const auto& module = range == nullptr ? none : range->module;
  const auto bias = module ? range->bias() : std::nullopt;
  const auto [entry, added] =
      symbols_[module].try_emplace(bias ? pc - *bias : 0);
  Symbols& symbols = entry->second;
  if (!added) return symbols;
  ++remembered_;

  v1::Frame record;
  record.set_kind(v1::Frame::NATIVE);
  if (module) {
    record.set_library(builder_.string(module->path()));
    record.set_build_id(builder_.string(module->elf().build_id()));
    record.set_interpreter(range->is_interpreter);
  }
  for (const native::Location& location :
       bias ? module->locate(pc - *bias) : std::vector<native::Location>(1)) {
    record.set_name(builder_.string(location.function));
    record.set_file(builder_.string(location.file));
    record.set_line(std::max(location.line, 0));
    record.set_inlined(location.inlined);
    // One frame for a nameless function, rather than one for each instruction.
    const auto function =
        bias && location.function.empty() && unwinder != nullptr
            ? unwinder->function_at(pc)
            : std::nullopt;
    record.set_address(function ? function->start - *bias : 0);
    symbols.frames.push_back(builder_.frame(record));
    symbols.is_evaluator =
        symbols.is_evaluator || location.function == "_PyEval_EvalFrameDefault";
  }
  return symbols;
}

StackId StackInterner::with_native(StackId stack, Address pc,
                                   const native::CodeMap& code,
                                   native::Unwinder* unwinder) {
  if (remembered_ > kMaxRemembered) forget();
  for (const capture::FrameId frame : symbols_at(pc, code, unwinder).frames) {
    stack = builder_.stack(stack, frame);
  }
  return stack;
}

StackId StackInterner::intern(const std::vector<cpython::Frame>& frames) {
  StackId stack = capture::kEmptyStack;
  for (const cpython::Frame& frame : frames) stack = with_python(stack, frame);
  return stack;
}

StackId StackInterner::intern(ThreadSample& sample,
                              native::Unwinder* unwinder) {
  if (remembered_ > kMaxRemembered) forget();
  return sample.native ? intern_merged(sample, unwinder)
                       : intern_python(sample);
}

StackId StackInterner::intern_python(ThreadSample& sample) {
  std::vector<StackId>& path = sample.python_path;
  StackId stack = !path.empty() ? path.back()
                  : sample.condition.truncated
                      ? with_marker(capture::kEmptyStack, capture::kTruncated)
                      : capture::kEmptyStack;
  while (path.size() < sample.python.size()) {
    stack = with_python(stack, sample.python[path.size()]);
    path.push_back(stack);
  }
  stack = with_inner_markers(stack, sample.condition);
  if (sample.condition.native_missing) {
    return with_marker(stack, capture::kNoNativeStack);
  }
  return stack == capture::kEmptyStack
             ? with_marker(stack, capture::kNoPythonFrames)
             : stack;
}

StackId StackInterner::intern_merged(const ThreadSample& sample,
                                     native::Unwinder* unwinder) {
  const native::NativeStack& native = *sample.native;
  std::vector<const Symbols*> symbols(native.frames.size());
  std::vector<Address> evaluators;
  for (std::size_t i = native.frames.size(); i-- > 0;) {
    if (native.frames[i].pc == 0) continue;
    symbols[i] = &symbols_at(native.frames[i].pc, *sample.code, unwinder);
    if (symbols[i]->is_evaluator) evaluators.push_back(native.frames[i].sp);
  }

  std::vector<Address> anchors;
  anchors.reserve(sample.python.size());
  for (const cpython::Frame& frame : sample.python) {
    anchors.push_back(frame.anchor);
  }
  if (!anchors.empty() && anchors.back() == 0) {
    anchors = native::anchors_by_count(evaluators, anchors.size(),
                                       native.reached_root);
  }

  StackId stack = capture::kEmptyStack;
  if (sample.condition.truncated) {
    stack = with_marker(stack, capture::kTruncated);
  }
  if (anchors.empty()) stack = with_inner_markers(stack, sample.condition);
  for (const auto [is_python, index] : native::merge(native, anchors)) {
    if (is_python) {
      stack = with_python(stack, sample.python[index]);
      if (index + 1 == anchors.size()) {
        stack = with_inner_markers(stack, sample.condition);
      }
      continue;
    }
    if (index + 1 == native.frames.size() && !native.reached_root) {
      stack =
          with_marker(stack, sample.native_clipped ? capture::kTruncated
                                                   : capture::kUnwindFailed);
    }
    if (symbols[index] == nullptr) {
      stack = with_marker(stack, capture::kGap);
      continue;
    }
    for (const capture::FrameId frame : symbols[index]->frames) {
      stack = builder_.stack(stack, frame);
    }
  }
  return stack;
}

}  // namespace gpuprof::sampler
