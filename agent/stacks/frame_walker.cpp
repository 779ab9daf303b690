#include "agent/stacks/frame_walker.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "lib/capture/markers.h"
#include "lib/cpython/interpreters.h"

namespace gpuprof::agent {
namespace {

using cpython::kAbsent;

constexpr std::size_t kMaxDepth = 4096;
constexpr std::size_t kMaxRemembered = 24 << 10;
constexpr std::size_t kMaxCodeBytes = 2 << 20;

// Recompiled code takes over the address of the old, and before 3.12 has no
// version. Comparing contents costs microseconds a stack, so instead the code
// type's destructor counts its calls by address, and the count is the version.
using Destructor = void (*)(void*);
std::atomic<Destructor> real_destructor = nullptr;
constinit std::array<std::atomic<std::uint32_t>, 1024> code_deaths = {};

std::atomic<std::uint32_t>& deaths_at(Address code) {
  return code_deaths[code / 16 % code_deaths.size()];
}

void counting_destructor(void* code) {
  deaths_at(reinterpret_cast<Address>(code))
      .fetch_add(1, std::memory_order_relaxed);
  real_destructor.load(std::memory_order_relaxed)(code);
}

std::atomic_ref<Destructor> destructor_at(Address slot) {
  return std::atomic_ref(*pointer_to<Destructor>(slot));
}

// Both halves of a full product, so that every bit counts.
std::uint64_t mix(std::uint64_t hash, std::uint64_t first,
                  std::uint64_t second) {
  __extension__ using Wide = unsigned __int128;
  const Wide product =
      Wide{hash ^ first ^ 0x9E3779B97F4A7C15U} * (second ^ 0xD1B54A32D192ED03U);
  return static_cast<std::uint64_t>(product) ^
         static_cast<std::uint64_t>(product >> 64);
}

template <typename Function>
Function* find_function(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, name));
}

}  // namespace

FrameWalker::FrameWalker(const cpython::Runtime& runtime)
    : runtime_(runtime),
      layout_(runtime.layout),
      thread_state_(find_function<void*()>("PyGILState_GetThisThreadState")),
      is_finalizing_(find_function<int()>(runtime.version.minor >= 13
                                              ? "Py_IsFinalizing"
                                              : "_Py_IsFinalizing")),
      reader_(memory_, runtime) {
  const auto address_of = [](const char* name) {
    return reinterpret_cast<Address>(::dlsym(RTLD_DEFAULT, name));
  };
  const Address code_type = address_of("PyCode_Type");
  // With two copies of CPython, the symbols may be those of the other.
  if (is_finalizing_ == nullptr || code_type == 0 ||
      address_of("_PyRuntime") != runtime.address) {
    thread_state_ = nullptr;
  }
  if (thread_state_ == nullptr || layout_.code_version != kAbsent) return;

  // tp_dealloc comes after tp_basicsize and tp_itemsize.
  destructor_slot_ = code_type + layout_.type_basic_size + 2 * sizeof(Address);
  if (real_destructor == nullptr) {
    real_destructor = destructor_at(destructor_slot_).load();
    destructor_at(destructor_slot_) = counting_destructor;
  } else if (Destructor real = real_destructor; real != nullptr) {
    destructor_at(destructor_slot_)
        .compare_exchange_strong(real, counting_destructor);
  }
}

FrameWalker::~FrameWalker() {
  if (destructor_slot_ == 0) return;
  // If another tool has put its own in front, ours stays behind it.
  Destructor ours = counting_destructor;
  destructor_at(destructor_slot_)
      .compare_exchange_strong(ours, real_destructor);
}

// Innermost first. Returns false if there are more than it has visited.
template <typename Visit>
bool FrameWalker::visit_frames(Visit visit) const {
  const cpython::Layout& layout = layout_;
  Address frame = innermost_;
  for (std::size_t depth = 0; frame != 0 && depth < kMaxDepth; ++depth) {
    const cpython::FrameFields fields(pointer_to(frame), layout);
    if (const Address code = fields.code();
        code != 0 && !fields.is_entry_shim()) {
      visit(frame, Step{code, fields.instruction(),
                        layout.code_version == kAbsent
                            ? deaths_at(code).load(std::memory_order_relaxed)
                            : load<std::uint32_t>(pointer_to(code),
                                                  layout.code_version)});
    }
    frame = fields.previous();
  }
  return frame == 0;
}

FrameWalker::Found FrameWalker::walk() {
  state_ = 0;
  // Finalization frees the states of the other threads.
  if (thread_state_ == nullptr || is_finalizing_() != 0) {
    return Found::kNoThreadState;
  }
  const auto* state = static_cast<const std::byte*>(thread_state_());
  if (state == nullptr) return Found::kNoThreadState;

  state_ = reinterpret_cast<Address>(state);
  innermost_ =
      layout_.thread_frame != kAbsent
          ? load<Address>(state, layout_.thread_frame)
          : load<Address>(
                pointer_to(load<Address>(state, layout_.thread_cframe)),
                layout_.cframe_frame);
  std::uint64_t hash = 0;
  const bool whole = visit_frames([&hash](Address /*frame*/, const Step& step) {
    hash = mix(hash, step.instruction ^ std::uint64_t{step.version} << 32,
               step.code);
  });
  fingerprint_ = whole ? hash : ~hash;
  return hash == 0 ? Found::kNoFrames : Found::kFrames;
}

// A tensor's destructor lets go of the GIL, so the collector is its last
// holder.
bool FrameWalker::is_collecting() const {
  if (state_ == 0) return false;
  DirectMemory memory;
  const cpython::Interpreter interpreter = cpython::interpreter_at(
      memory, runtime_, memory.pointer(state_ + layout_.thread_interp));
  if (memory.value<std::int32_t>(interpreter.gc + layout_.gc_collecting) != 1) {
    return false;
  }
  return runtime_.version.free_threaded ||
         read_locks(memory, layout_, interpreter).last_holder == state_;
}

// A program has some thousands of stacks, so 64 bits are enough to tell them
// apart.
std::uint32_t FrameWalker::intern(Tables& tables, std::uint32_t base) {
  if (std::max(whole_stacks_.size(), steps_.size()) > kMaxRemembered) forget();
  const auto [entry, added] = whole_stacks_.try_emplace(fingerprint_ + base);
  if (added) entry->second = intern_each(tables, base);
  return entry->second;
}

std::uint32_t FrameWalker::intern_each(Tables& tables, std::uint32_t base) {
  std::vector<std::pair<Address, Step>> frames;
  const bool whole = visit_frames([&frames](Address frame, const Step& step) {
    frames.emplace_back(frame, step);
  });
  std::uint32_t stack =
      whole ? base : tables.with_marker(base, capture::kTruncated);
  for (auto at = frames.rbegin(); at != frames.rend(); ++at) {
    auto& [frame, step] = *at;
    step.caller = stack;
    const auto [entry, added] = steps_.try_emplace(step);
    if (added) entry->second = resolve(tables, step, frame);
    stack = entry->second;
  }
  return stack;
}

void FrameWalker::forget() {
  whole_stacks_.clear();
  steps_.clear();
}

// Not by way of the reader's own cache. That checks an entry by reading its
// strings where they were, and they may be unmapped by now.
const cpython::Code* FrameWalker::code_of(const Step& step) {
  if (code_bytes_ > kMaxCodeBytes) {
    codes_.clear();
    code_bytes_ = 0;
  }
  auto& [version, code] = codes_[step.code];
  if (!code || version != step.version) {
    version = step.version;
    code = reader_.read(step.code);
    code_bytes_ += code ? cpython::footprint(*code) : 0;
  }
  return code.get();
}

std::uint32_t FrameWalker::resolve(Tables& tables, const Step& step,
                                   Address frame) {
  const cpython::FrameFields fields(pointer_to(frame), layout_);
  const std::uint32_t caller = step.caller;
  const cpython::Code* code = code_of(step);
  const auto offset =
      code != nullptr ? fields.bytecode_offset(memory_, *code) : std::nullopt;
  if (!offset) return tables.with_marker(caller, capture::kUnsettled);
  const auto line = fields.line(*code, *offset);
  return line ? push_python_frame(tables, caller, *code, *line) : caller;
}

std::uint32_t push_python_frame(Tables& tables, std::uint32_t caller,
                                const cpython::Code& code, int line) {
  const std::uint32_t stack = tables.stack(
      caller, {.kind = Frame::kPython,
               .name = tables.string(code.name),
               .qualified_name = tables.string(code.qualified_name),
               .file = tables.string(code.file),
               .line = static_cast<std::uint32_t>(std::max(line, 0)),
               .function_line =
                   static_cast<std::uint32_t>(std::max(code.first_line, 0))});
  return code.truncated ? tables.with_marker(stack, capture::kTruncated)
                        : stack;
}

}  // namespace gpuprof::agent
