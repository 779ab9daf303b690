#include "agent/stacks/frame_walker.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "agent/process/published.h"
#include "lib/capture/markers.h"
#include "lib/cpython/interpreters.h"
#include "lib/frameworks/torch/operator_names.h"

namespace gpuprof::agent {
namespace {

using cpython::kAbsent;

constexpr std::size_t kMaxDepth = 4096;
constexpr std::size_t kMaxRemembered = 48 << 10;
constexpr std::size_t kMaxCodeBytes = 2 << 20;

// Recompiled code takes over the address of the old, and before 3.12 has no
// version. Comparing contents costs microseconds a stack, so instead the code
// type's destructor counts its calls by address, and the count is the version.
using Destructor = void (*)(void*);
std::atomic<Destructor> real_destructor = nullptr;
constinit std::array<std::atomic<std::uint32_t>, 1024> code_destructions = {};

std::atomic<std::uint32_t>& destructions_at(Address code) {
  return code_destructions[code / 16 % code_destructions.size()];
}

void counting_destructor(void* code) {
  destructions_at(reinterpret_cast<Address>(code))
      .fetch_add(1, std::memory_order_relaxed);
  published(real_destructor).load(std::memory_order_relaxed)(code);
}

std::atomic_ref<Destructor> destructor_at(Address address) {
  return std::atomic_ref(*pointer_to<Destructor>(address));
}

// A hash step. It folds both halves of a full product, so that every bit
// counts.
std::uint64_t mix(std::uint64_t hash, std::uint64_t first,
                  std::uint64_t second) {
  __extension__ using Wide = unsigned __int128;
  const Wide product =
      Wide{hash ^ first ^ 0x9E3779B97F4A7C15U} * (second ^ 0xD1B54A32D192ED03U);
  return static_cast<std::uint64_t>(product) ^
         static_cast<std::uint64_t>(product >> 64);
}

}  // namespace

FrameWalker::FrameWalker(const cpython::Runtime& runtime, bool with_modules)
    : runtime_(runtime),
      layout_(runtime.layout),
      own_(runtime),
      with_modules_(with_modules),
      reader_(memory_, runtime) {
  if (!own_.is_usable() || layout_.code_version != kAbsent) return;
  const auto code_type =
      reinterpret_cast<Address>(::dlsym(RTLD_DEFAULT, "PyCode_Type"));

  // tp_dealloc comes after tp_basicsize and tp_itemsize.
  tp_dealloc_ = code_type + layout_.type_basic_size + 2 * sizeof(Address);
  if (real_destructor == nullptr) {
    real_destructor = destructor_at(tp_dealloc_).load();
    destructor_at(tp_dealloc_) = counting_destructor;
  } else if (Destructor real = real_destructor; real != nullptr) {
    destructor_at(tp_dealloc_)
        .compare_exchange_strong(real, counting_destructor);
  }
}

FrameWalker::~FrameWalker() {
  if (tp_dealloc_ == 0) return;
  // If another tool has put its own in front, ours stays behind it.
  Destructor ours = counting_destructor;
  destructor_at(tp_dealloc_).compare_exchange_strong(ours, real_destructor);
}

// Innermost first. Returns false if there are more than it has visited.
template <typename Visit>
bool FrameWalker::visit_frames(Visit visit, std::size_t max_depth) const {
  const cpython::Layout& layout = layout_;
  Address frame = innermost_;
  for (std::size_t depth = 0; frame != 0 && depth < max_depth; ++depth) {
    const cpython::FrameFields fields(pointer_to(frame), layout);
    if (const Address code = fields.code();
        code != 0 && !fields.is_entry_shim()) {
      visit(frame,
            FrameKey{code, fields.instruction(),
                     layout.code_version == kAbsent
                         ? destructions_at(code).load(std::memory_order_relaxed)
                         : load<std::uint32_t>(pointer_to(code),
                                               layout.code_version)});
    }
    frame = fields.previous();
  }
  return frame == 0;
}

FrameWalker::Found FrameWalker::walk(std::span<const Scope> scopes) {
  scopes_ = scopes;
  is_innermost_in_jit_ = false;
  const Address state = own_.thread_state();
  innermost_ = state == 0 ? 0 : own_.current_frame(state);
  std::uint64_t hash = 0;
  std::size_t unplaced = scopes.size();
  const auto next_anchor = [&] {
    return unplaced == 0 ? 0 : scopes[unplaced - 1].call.anchor.frame;
  };
  Address anchor = next_anchor();
  const bool whole = visit_frames(
      [&](Address frame, const FrameKey& key) {
        hash = mix(hash, key.instruction ^ std::uint64_t{key.version} << 32,
                   key.code);
        if (key.code == module_entry_) hash = mix(hash, module_of(frame), 0);
        for (; frame == anchor; anchor = next_anchor()) {
          const Scope::Call& call = scopes[--unplaced].call;
          hash = mix(hash, call.key, call.anchor.code);
        }
      },
      kMaxDepth);
  const Found found = state == 0  ? Found::kNoThreadState
                      : hash == 0 ? Found::kNoFrames
                                  : Found::kFrames;
  for (const Scope& scope : scopes.first(unplaced)) {
    hash = mix(hash, scope.call.key, scope.call.anchor.frame);
  }
  fingerprint_ = whole ? hash : ~hash;
  return found;
}

void FrameWalker::distrust_jit() {
  is_innermost_in_jit_ =
      innermost_ != 0 && layout_.thread_executor != kAbsent &&
      load<Address>(pointer_to(own_.thread_state()), layout_.thread_executor) !=
          0;
  if (is_innermost_in_jit_) fingerprint_ = mix(fingerprint_, 0, 0);
}

// A context manager may enter another, and contextlib's frames are gone before
// the body runs.
Anchor FrameWalker::entering_frame() {
  constexpr std::size_t kFramesSearched = 12;
  walk({});
  Anchor anchor;
  bool takes_next = true;
  visit_frames(
      [&](Address frame, const FrameKey& key) {
        const cpython::Code* code = code_of(key);
        if (code != nullptr &&
            (code->name == "__enter__" || code->name == "enter_context")) {
          takes_next = true;
        } else if (std::exchange(takes_next, false)) {
          anchor = {frame, key.code, key.instruction};
        }
      },
      kFramesSearched);
  return anchor;
}

// A tensor's destructor lets go of the GIL, so the collector is its last
// holder.
bool FrameWalker::is_collecting() const {
  const Address state = own_.thread_state();
  if (state == 0) return false;
  DirectMemory memory;
  const cpython::Interpreter interpreter = cpython::interpreter_at(
      memory, runtime_, memory.pointer(state + layout_.thread_interp));
  if (memory.value<std::int32_t>(interpreter.gc + layout_.gc_collecting) != 1) {
    return false;
  }
  return runtime_.version.free_threaded ||
         read_locks(memory, layout_, interpreter).last_holder == state;
}

// A program has some thousands of stacks, so 64 bits are enough to tell them
// apart.
std::uint32_t FrameWalker::intern(Tables& tables, ScopeStacks& scope_stacks,
                                  std::uint32_t base, Extent extent) {
  if (std::max(whole_stacks_.size(), frames_.size()) > kMaxRemembered) forget();
  const std::uint64_t key = fingerprint_ + hash_of(base, extent);
  if (const auto known = whole_stacks_.find(key);
      known != whole_stacks_.end()) {
    return known->second;
  }
  const Address module_entry = module_entry_;
  const std::uint32_t stack = intern_each(tables, scope_stacks, base, extent);
  // Otherwise the fingerprint has left out the modules.
  if (module_entry == module_entry_) whole_stacks_.emplace(key, stack);
  return stack;
}

// A scope follows the frame that entered it. If that is not among the frames,
// the scope belongs to a coroutine or a greenlet that is suspended.
std::uint32_t FrameWalker::intern_each(Tables& tables,
                                       ScopeStacks& scope_stacks,
                                       std::uint32_t base, Extent extent) {
  Chain frames;
  const bool whole = visit_frames(
      [&frames](Address frame, const FrameKey& key) {
        frames.emplace_back(frame, key);
      },
      kMaxDepth);
  if (!frames.empty()) frames.front().second.is_in_jit = is_innermost_in_jit_;
  std::uint32_t stack = base;
  bool is_done = false;
  const auto push_scopes = [&](Address frame, Address code) {
    for (const Scope& scope : scopes_) {
      if (scope.call.anchor.frame != frame || scope.call.anchor.code != code) {
        continue;
      }
      stack = scope_stacks.push(tables, stack, scope);
      is_done = extent == Extent::kToLastScope && &scope == &scopes_.back();
    }
  };
  push_scopes(0, 0);
  if (!whole) stack = tables.with_marker(stack, capture::kTruncated);
  for (auto at = frames.rbegin(); at != frames.rend() && !is_done; ++at) {
    auto& [frame, key] = *at;
    key.caller = stack;
    stack = push_frame(tables, key, frame);
    push_scopes(frame, key.code);
  }
  return stack;
}

std::uint32_t FrameWalker::push_frame(Tables& tables, const FrameKey& key,
                                      Address frame) {
  const auto [entry, added] = frames_.try_emplace(key);
  if (added) entry->second = resolve(tables, key, frame);
  return key.code == module_entry_ && entry->second != key.caller
             ? push_module(tables, entry->second, module_of(frame))
             : entry->second;
}

// From 3.14 the low bits are tags.
Address FrameWalker::module_of(Address frame) const {
  return load<Address>(pointer_to(frame), layout_.frame_locals) & ~Address{7};
}

// The daemon names it by its address. It may be gone already, since some
// versions clear a frame's locals while the frame is still linked.
std::uint32_t FrameWalker::push_module(Tables& tables, std::uint32_t caller,
                                       Address module) {
  if (module == 0) return caller;
  std::uint32_t& stack = modules_[hash_of(module, caller)];
  if (stack != 0) return stack;
  if (!checked_memory_) checked_memory_.emplace();
  const std::string type =
      cpython::Objects(*checked_memory_, layout_).type_name(module);
  return stack = tables.stack(caller, {.address = module,
                                       .kind = Frame::kModule,
                                       .qualified_name = tables.string(type)});
}

void FrameWalker::forget() {
  whole_stacks_.clear();
  frames_.clear();
  modules_.clear();
}

// This avoids the reader's own cache, which checks an entry by reading its
// strings where they were, and they may be unmapped by now.
const cpython::Code* FrameWalker::code_of(const FrameKey& key) {
  if (code_bytes_ > kMaxCodeBytes) {
    codes_.clear();
    code_bytes_ = 0;
  }
  auto& [version, code] = codes_[key.code];
  if (!code || version != key.version) {
    version = key.version;
    code = reader_.read(key.code);
    code_bytes_ += code ? cpython::footprint(*code) : 0;
  }
  return code.get();
}

std::uint32_t FrameWalker::resolve(Tables& tables, const FrameKey& key,
                                   Address frame) {
  const cpython::FrameFields fields(pointer_to(frame), layout_);
  const std::uint32_t caller = key.caller;
  const cpython::Code* code = code_of(key);
  const auto offset =
      code != nullptr ? fields.bytecode_offset(memory_, *code) : std::nullopt;
  if (!offset) return tables.with_marker(caller, capture::kUnsettled);
  if (with_modules_ && frameworks::kModuleEntry.is(code->file, code->name)) {
    module_entry_ = key.code;
  }
  const auto line = fields.line(*code, *offset);
  if (!line) return caller;
  return push_python_frame(tables, caller, *code,
                           key.is_in_jit ? cpython::kLineInJit : *line);
}

std::uint32_t push_python_frame(Tables& tables, std::uint32_t caller,
                                const cpython::Code& code, int line) {
  const std::uint32_t stack = tables.stack(
      caller, {.kind = Frame::kPython,
               .name = tables.string(code.name),
               .qualified_name = tables.string(code.qualified_name),
               .file = tables.string(code.file),
               .line = line == cpython::kLineInJit
                           ? Frame::kInJit
                           : static_cast<std::uint32_t>(std::max(line, 0)),
               .function_line =
                   static_cast<std::uint32_t>(std::max(code.first_line, 0))});
  return code.truncated ? tables.with_marker(stack, capture::kTruncated)
                        : stack;
}

}  // namespace gpuprof::agent
