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
constinit std::array<std::atomic<std::uint32_t>, 1024> code_destructions = {};

std::atomic<std::uint32_t>& destructions_at(Address code) {
  return code_destructions[code / 16 % code_destructions.size()];
}

void counting_destructor(void* code) {
  destructions_at(reinterpret_cast<Address>(code))
      .fetch_add(1, std::memory_order_relaxed);
  real_destructor.load(std::memory_order_relaxed)(code);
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
bool FrameWalker::visit_frames(Visit visit) const {
  const cpython::Layout& layout = layout_;
  Address frame = innermost_;
  for (std::size_t depth = 0; frame != 0 && depth < kMaxDepth; ++depth) {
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
  const bool whole =
      visit_frames([&hash](Address /*frame*/, const FrameKey& key) {
        hash = mix(hash, key.instruction ^ std::uint64_t{key.version} << 32,
                   key.code);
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
  if (std::max(whole_stacks_.size(), frames_.size()) > kMaxRemembered) forget();
  const auto [entry, added] = whole_stacks_.try_emplace(fingerprint_ + base);
  if (added) entry->second = intern_each(tables, base);
  return entry->second;
}

std::uint32_t FrameWalker::intern_each(Tables& tables, std::uint32_t base) {
  std::vector<std::pair<Address, FrameKey>> frames;
  const bool whole =
      visit_frames([&frames](Address frame, const FrameKey& key) {
        frames.emplace_back(frame, key);
      });
  std::uint32_t stack =
      whole ? base : tables.with_marker(base, capture::kTruncated);
  for (auto at = frames.rbegin(); at != frames.rend(); ++at) {
    auto& [frame, key] = *at;
    key.caller = stack;
    const auto [entry, added] = frames_.try_emplace(key);
    if (added) entry->second = resolve(tables, key, frame);
    stack = entry->second;
  }
  return stack;
}

void FrameWalker::forget() {
  whole_stacks_.clear();
  frames_.clear();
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
