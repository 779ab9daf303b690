#include "daemon/recording/stack_interner.h"

#include "daemon/recording/module_frames.h"
#include "daemon/symbols/unwind/merge.h"
#include "lib/capture/markers.h"
#include "lib/os/proc/process.h"

namespace gpuprof::recording {
namespace {

using capture::StackId;

// Recompiled code and large libraries bring new keys without end.
constexpr std::size_t kMaxPythonFrames = 100'000;
constexpr std::size_t kMaxSymbolBytes = 24 << 20;

// All code that is in no file counts as one place.
struct Place {
  const std::shared_ptr<symbols::Module>& module;
  Address offset;
};

Place place_of(Address pc, const symbols::CodeRange* range) {
  static const std::shared_ptr<symbols::Module> none;
  if (range == nullptr || !range->module) return {none, 0};
  return {range->module, range->offset_of(pc)};
}

}  // namespace

void StackInterner::forget_ids() {
  python_frames_.clear();
  module_frames_.clear();
  markers_.clear();
  for (auto& [module, by_offset] : symbols_) {
    for (auto& [offset, symbols] : by_offset) symbols.frames.clear();
  }
}

void StackInterner::limit_memory() {
  if (python_frames_.size() > kMaxPythonFrames) python_frames_.clear();
  if (symbol_bytes_ > kMaxSymbolBytes) {
    symbols_.clear();
    symbol_bytes_ = 0;
  }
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
    record.set_jit(frame.line == cpython::kLineInJit);
    record.set_function_line(std::max(code.first_line, 0));
    entry->second = builder_.frame(record);
  }
  stack = builder_.stack(stack, entry->second);
  return code.truncated ? with_marker(stack, capture::kTruncated) : stack;
}

StackId StackInterner::with_python(StackId stack, const ThreadSample& sample,
                                   std::size_t frame) {
  stack = with_python(stack, sample.python[frame]);
  if (!sample.python[frame].code->wants_self) return stack;
  const auto call =
      std::ranges::find(sample.modules, frame, &sampling::ModuleCall::frame);
  if (call == sample.modules.end()) return stack;
  const auto [entry, added] = module_frames_.try_emplace(call->name);
  if (added) entry->second = module_frame(*call->name, builder_);
  return builder_.stack(stack, entry->second);
}

StackId StackInterner::with_inner_markers(
    StackId stack, const sampling::Condition& condition) {
  if (condition.collecting) stack = with_marker(stack, capture::kGc);
  if (condition.unsettled) stack = with_marker(stack, capture::kUnsettled);
  return stack;
}

StackInterner::Symbols* StackInterner::known_at(Address pc,
                                                const symbols::CodeMap& code) {
  const Place place = place_of(pc, os::find_range(code, pc));
  const auto module = symbols_.find(place.module);
  if (module == symbols_.end()) return nullptr;
  const auto found = module->second.find(place.offset);
  return found == module->second.end() ? nullptr : &found->second;
}

StackInterner::Symbols StackInterner::to_symbols(
    symbols::Symbol symbol, const symbols::CodeRange* range) {
  const bool is_evaluator =
      std::ranges::count(symbol.locations, "_PyEval_EvalFrameDefault",
                         &symbols::Location::function) > 0;
  return {.symbol = std::move(symbol),
          .module = range != nullptr ? range->module.get() : nullptr,
          .is_interpreter = range != nullptr && range->is_interpreter,
          .is_evaluator = is_evaluator};
}

StackId StackInterner::with_symbols(StackId stack, Symbols& symbols) {
  if (symbols.frames.empty()) {
    const symbols::Symbol& symbol = symbols.symbol;
    v1::Frame record;
    record.set_kind(v1::Frame::NATIVE);
    if (symbols.module != nullptr) {
      record.set_library(builder_.string(symbols.module->path()));
      record.set_build_id(builder_.string(symbol.build_id));
      record.set_interpreter(symbols.is_interpreter);
    }
    for (const symbols::Location& location : symbol.locations) {
      record.set_name(builder_.string(location.function));
      record.set_file(builder_.string(location.file));
      record.set_line(std::max(location.line, 0));
      record.set_inlined(location.inlined);
      // One frame for a nameless function, not one for each instruction.
      record.set_address(location.function.empty() ? symbol.function_start : 0);
      symbols.frames.push_back(builder_.frame(record));
    }
  }
  for (const capture::FrameId frame : symbols.frames) {
    stack = builder_.stack(stack, frame);
  }
  return stack;
}

// Its name is not cached by address, which a JIT may use again.
StackId StackInterner::with_generated(StackId stack, const ThreadSample& sample,
                                      Address pc, bool calls_evaluator) {
  const std::string_view name =
      sample.perf_map ? sample.perf_map->name_at(pc) : std::string_view();
  v1::Frame record;
  record.set_kind(v1::Frame::NATIVE);
  record.set_name(builder_.string(name));
  // Under -X perf, each call passes through a trampoline that only repeats the
  // function's name. That is part of CPython's call machinery.
  record.set_interpreter(name.starts_with("py::") ||
                         (name.empty() && calls_evaluator));
  return builder_.stack(stack, builder_.frame(record));
}

bool StackInterner::learn(const symbols::SharedCode& code,
                          std::vector<Address> addresses) {
  std::erase_if(addresses,
                [&](Address pc) { return known_at(pc, *code) != nullptr; });
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()),
                  addresses.end());
  auto symbols = symbolizer_.name(code, addresses);
  if (!symbols) return false;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const symbols::CodeRange* range = os::find_range(*code, addresses[i]);
    const Place place = place_of(addresses[i], range);
    symbols::Symbol& symbol = (*symbols)[i];
    symbol_bytes_ += sizeof(Symbols) + symbol.bytes();
    symbols_[place.module].try_emplace(place.offset,
                                       to_symbols(std::move(symbol), range));
  }
  return true;
}

StackId StackInterner::with_native(StackId stack, Address pc,
                                   const symbols::SharedCode& code) {
  limit_memory();
  Symbols* symbols = known_at(pc, *code);
  if (symbols == nullptr && learn(code, {pc})) symbols = known_at(pc, *code);
  if (symbols != nullptr) return with_symbols(stack, *symbols);
  Symbols nameless = to_symbols({"", 0, {{}}}, os::find_range(*code, pc));
  return with_symbols(stack, nameless);
}

StackId StackInterner::intern(const std::vector<cpython::Frame>& frames,
                              bool truncated) {
  StackId stack = capture::kEmptyStack;
  if (truncated) stack = with_marker(stack, capture::kTruncated);
  for (const cpython::Frame& frame : frames) stack = with_python(stack, frame);
  return stack;
}

// One for each native frame, and null for a gap. Empty if the symbolizer
// failed.
std::optional<std::vector<StackInterner::Symbols*>> StackInterner::symbols_of(
    const ThreadSample& sample) {
  std::vector<Symbols*> symbols;
  symbols.reserve(sample.native->frames.size());
  std::vector<Address> unknown;
  for (const symbols::NativeFrame& frame : sample.native->frames) {
    symbols.push_back(frame.pc == 0 ? nullptr
                                    : known_at(frame.pc, *sample.code));
    if (frame.pc != 0 && symbols.back() == nullptr) unknown.push_back(frame.pc);
  }
  if (unknown.empty()) return symbols;
  if (!learn(sample.code, std::move(unknown))) return std::nullopt;
  return symbols_of(sample);
}

StackId StackInterner::intern(ThreadSample& sample) {
  limit_memory();
  if (sample.native) {
    if (const auto symbols = symbols_of(sample)) {
      return intern_merged(sample, *symbols);
    }
    sample.native.reset();
    sample.native_lost = true;
  }
  return intern_python(sample);
}

StackId StackInterner::intern_python(ThreadSample& sample) {
  std::vector<StackId>& path = sample.python_path;
  StackId stack = !path.empty() ? path.back()
                  : sample.condition.truncated
                      ? with_marker(capture::kEmptyStack, capture::kTruncated)
                      : capture::kEmptyStack;
  while (path.size() < sample.python.size()) {
    stack = with_python(stack, sample, path.size());
    path.push_back(stack);
  }
  stack = with_inner_markers(stack, sample.condition);
  if (sample.condition.native_missing || sample.native_lost) {
    return with_marker(stack, capture::kNoNativeStack);
  }
  return stack == capture::kEmptyStack
             ? with_marker(stack, capture::kNoPythonFrames)
             : stack;
}

StackId StackInterner::intern_merged(const ThreadSample& sample,
                                     std::span<Symbols* const> symbols) {
  const symbols::NativeStack& native = *sample.native;
  std::vector<Address> evaluators;
  for (std::size_t i = native.frames.size(); i-- > 0;) {
    if (symbols[i] != nullptr && symbols[i]->is_evaluator) {
      evaluators.push_back(native.frames[i].sp);
    }
  }

  std::vector<Address> anchors;
  anchors.reserve(sample.python.size());
  for (const cpython::Frame& frame : sample.python) {
    anchors.push_back(frame.anchor);
  }
  if (!anchors.empty() && anchors.back() == 0) {
    anchors = symbols::anchors_by_count(evaluators, anchors.size(),
                                        native.reached_root);
  }

  StackId stack = capture::kEmptyStack;
  if (sample.condition.truncated) {
    stack = with_marker(stack, capture::kTruncated);
  }
  if (anchors.empty()) stack = with_inner_markers(stack, sample.condition);
  for (const auto [is_python, index] : symbols::merge(native, anchors)) {
    if (is_python) {
      stack = with_python(stack, sample, index);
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
    const bool calls_evaluator = index > 0 && symbols[index - 1] != nullptr &&
                                 symbols[index - 1]->is_evaluator;
    stack = symbols[index]->module != nullptr
                ? with_symbols(stack, *symbols[index])
                : with_generated(stack, sample, native.frames[index].pc,
                                 calls_evaluator);
  }
  return stack;
}

}  // namespace gpuprof::recording
