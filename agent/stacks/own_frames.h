#pragma once

#include "lib/cpython/runtime.h"

namespace gpuprof::agent {

// Where a thread's Python code stands. All is zero if it runs none.
struct Anchor {
  Address frame = 0;
  Address code = 0;
  Address instruction = 0;

  bool operator==(const Anchor&) const = default;
};

// Finds the calling thread's Python frames, without the GIL. It never changes,
// so any thread may use it.
class OwnFrames {
 public:
  explicit OwnFrames(const cpython::Runtime& runtime);

  // Whether the process's symbols are those of that runtime.
  bool is_usable() const { return thread_state_ != nullptr; }
  bool is_finalizing() const {
    return is_finalizing_ != nullptr && is_finalizing_() != 0;
  }

  Address thread_state() const;  // Null if there is none.
  Address current_frame(Address thread_state) const;
  Anchor anchor() const;

 private:
  cpython::Layout layout_;
  void* (*thread_state_)() = nullptr;
  int (*is_finalizing_)() = nullptr;
};

}  // namespace gpuprof::agent
