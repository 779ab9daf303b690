// Where the thread that drives a rank is.
#pragma once

#include <string_view>
#include <vector>

#include "lib/analysis/evidence/stack_facts.h"
#include "lib/analysis/evidence/waits.h"

namespace gpuprof::analysis {

struct Position {
  enum class Kind : std::uint8_t {
    kUnknown,      // The thread has no samples.
    kWaitingCall,  // See `call`.
    kProbablyGpu,  // It spins, and there are no native frames to say why.
    kStopped,
    kEnded,  // Its main program has, and another thread keeps it alive.
    kGone,   // Its process has exited.
    kCause,  // See `cause`.
    kLock,
    kSleep,
    kBlocked,  // In `syscall`, if that is known.
    kRunning,
  };

  Kind kind = Kind::kUnknown;
  const Frame* place = nullptr;
  CallName call = {};
  Cause cause = Cause::kPython;
  std::string_view syscall = {};  // It lives as long as the profile.
  bool on_gpu = false;  // It waits for its GPU, and so only perhaps for ranks.

  // For other ranks, or for its GPU.
  bool waits() const {
    return kind == Kind::kWaitingCall || kind == Kind::kProbablyGpu;
  }

  auto operator<=>(const Position&) const = default;
};

// The ranks of one job that share a position.
struct RanksAt {
  Position position;
  std::vector<int> ranks = {};  // In order.
};

}  // namespace gpuprof::analysis
