#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "lib/cpython/stack_reader.h"

namespace gpuprof::cpython {

// For each kind of task in one interpreter.
inline constexpr std::size_t kMaxTasks = 100'000;
inline constexpr std::size_t kMaxTaskFrames = 2'000'000;

// The frames of something that waits to be resumed.
struct SuspendedStack {
  std::vector<Frame> frames;       // Outermost first.
  std::vector<Address> addresses;  // Where each lies.
  bool truncated = false;          // Outer frames are left out.

  bool operator==(const SuspendedStack& other) const {
    return addresses == other.addresses &&
           std::ranges::equal(frames, other.frames,
                              [](const Frame& a, const Frame& b) {
                                return a.code == b.code && a.line == b.line;
                              });
  }
};

// A stack that no thread is running: an asyncio task's or a greenlet's.
struct Task {
  std::string name;
  // The coroutine, or where the greenlet points to its innermost frame.
  Address handle = 0;
  bool is_greenlet = false;
  SuspendedStack stack = {};
};

}  // namespace gpuprof::cpython
