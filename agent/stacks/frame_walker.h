#pragma once

#include <unordered_map>
#include <vector>

#include "agent/data/tables.h"
#include "agent/process/own_memory.h"
#include "lib/cpython/stack_reader.h"

namespace gpuprof::agent {

// Interns the Python stack of the calling thread. No other thread changes its
// frames, so this is exact and needs no GIL. It runs on whichever thread holds
// the journal's lock.
class FrameWalker {
 public:
  // `runtime` must outlive the walker.
  explicit FrameWalker(const cpython::Runtime& runtime);
  FrameWalker(const FrameWalker&) = delete;
  FrameWalker& operator=(const FrameWalker&) = delete;
  ~FrameWalker();

  enum class Found { kNoThreadState, kNoFrames, kFrames };
  Found walk();

  bool is_finalizing() const {
    return is_finalizing_ != nullptr && is_finalizing_() != 0;
  }
  // Whether the thread of the last walk is collecting garbage.
  bool is_collecting() const;

  // Puts the frames of the last walk on top of `base`.
  std::uint32_t intern(Tables& tables, std::uint32_t base);

  // To be called when the tables start anew.
  void forget();

 private:
  // One frame on top of a stack.
  struct FrameKey {
    Address code = 0;
    Address instruction = 0;
    std::uint32_t version = 0;  // Tells code objects at one address apart.
    std::uint32_t caller = 0;

    bool operator==(const FrameKey&) const = default;
  };
  struct FrameKeyHash {
    std::size_t operator()(const FrameKey& key) const {
      return hash_of(key.code + key.instruction, key.caller);
    }
  };

  template <typename Visit>
  bool visit_frames(Visit visit) const;
  std::uint32_t intern_each(Tables& tables, std::uint32_t base);
  const cpython::Code* code_of(const FrameKey& key);
  std::uint32_t resolve(Tables& tables, const FrameKey& key, Address frame);

  const cpython::Runtime& runtime_;
  const cpython::Layout& layout_;
  void* (*thread_state_)() = nullptr;
  int (*is_finalizing_)() = nullptr;
  Address tp_dealloc_ = 0;
  DirectMemory memory_;
  cpython::CodeCache reader_;
  std::unordered_map<
      Address, std::pair<std::uint32_t, std::shared_ptr<const cpython::Code>>>
      codes_;
  std::size_t code_bytes_ = 0;
  Address state_ = 0;
  Address innermost_ = 0;
  std::uint64_t fingerprint_ = 0;
  // By fingerprint.
  std::unordered_map<std::uint64_t, std::uint32_t> whole_stacks_;
  std::unordered_map<FrameKey, std::uint32_t, FrameKeyHash> frames_;
};

std::uint32_t push_python_frame(Tables& tables, std::uint32_t caller,
                                const cpython::Code& code, int line);

}  // namespace gpuprof::agent
