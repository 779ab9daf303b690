#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "agent/data/tables.h"
#include "agent/process/own_memory.h"
#include "agent/stacks/scope_stacks.h"
#include "lib/cpython/stack_reader.h"

namespace gpuprof::agent {

// Interns the Python stack of the calling thread. No other thread changes its
// frames, so this is exact and needs no GIL. It runs on whichever thread holds
// the journal's lock.
class FrameWalker {
 public:
  // `runtime` must outlive the walker.
  FrameWalker(const cpython::Runtime& runtime, bool with_modules);
  FrameWalker(const FrameWalker&) = delete;
  FrameWalker& operator=(const FrameWalker&) = delete;
  ~FrameWalker();

  enum class Found { kNoThreadState, kNoFrames, kFrames };
  // `scopes` are prepared, and must stay until the walk has been interned.
  Found walk(std::span<const Scope> scopes);

  // Takes the line from the last walk's innermost frame if CPython's JIT is
  // running it. That updates a line only for a call, and not to allocate.
  void distrust_jit();

  bool has_met_modules() const { return module_entry_ != 0; }
  const OwnFrames& frames() const { return own_; }
  // The frame whose `with` statement is entering a context manager, or else the
  // innermost one.
  Anchor entering_frame();

  // Whether the calling thread is collecting garbage.
  bool is_collecting() const;

  enum class Extent : std::uint8_t { kWhole, kToLastScope };
  // Puts the frames and scopes of the last walk on top of `base`.
  std::uint32_t intern(Tables& tables, ScopeStacks& scope_stacks,
                       std::uint32_t base, Extent extent);

  // To be called when the tables start anew.
  void forget();

 private:
  // One frame on top of a stack.
  struct FrameKey {
    Address code = 0;
    Address instruction = 0;
    std::uint32_t version = 0;  // Tells code objects at one address apart.
    std::uint32_t caller = 0;
    bool is_in_jit = false;

    bool operator==(const FrameKey&) const = default;
  };
  struct FrameKeyHash {
    std::size_t operator()(const FrameKey& key) const {
      return hash_of(key.code + key.instruction, key.caller);
    }
  };

  using Chain = std::vector<std::pair<Address, FrameKey>>;

  template <typename Visit>
  bool visit_frames(Visit visit, std::size_t max_depth) const;
  std::uint32_t intern_each(Tables& tables, ScopeStacks& scope_stacks,
                            std::uint32_t base, Extent extent);
  std::uint32_t push_frame(Tables& tables, const FrameKey& key, Address frame);
  Address module_of(Address frame) const;
  std::uint32_t push_module(Tables& tables, std::uint32_t caller,
                            Address module);
  const cpython::Code* code_of(const FrameKey& key);
  std::uint32_t resolve(Tables& tables, const FrameKey& key, Address frame);

  const cpython::Runtime& runtime_;
  const cpython::Layout& layout_;
  OwnFrames own_;
  bool with_modules_;
  Address module_entry_ = 0;  // That code object, once it has been met.
  Address tp_dealloc_ = 0;
  DirectMemory memory_;
  cpython::CodeCache reader_;
  std::unordered_map<
      Address, std::pair<std::uint32_t, std::shared_ptr<const cpython::Code>>>
      codes_;
  std::size_t code_bytes_ = 0;
  Address innermost_ = 0;
  bool is_innermost_in_jit_ = false;
  std::span<const Scope> scopes_;
  std::uint64_t fingerprint_ = 0;
  // By fingerprint.
  std::unordered_map<std::uint64_t, std::uint32_t> whole_stacks_;
  std::unordered_map<FrameKey, std::uint32_t, FrameKeyHash> frames_;
  // By caller and object.
  std::unordered_map<std::uint64_t, std::uint32_t> modules_;
  std::optional<CheckedMemory> checked_memory_;
};

std::uint32_t push_python_frame(Tables& tables, std::uint32_t caller,
                                const cpython::Code& code, int line);

}  // namespace gpuprof::agent
