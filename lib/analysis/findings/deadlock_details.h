// The evidence that a thread can never go on.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/analysis/evidence/position.h"
#include "lib/analysis/findings/collective_details.h"

namespace gpuprof::analysis {

// The finding's lost time is how long the thread was seen to wait. It is zero
// in a dump.
struct Deadlock {
  enum class Shape : std::uint8_t {
    kOwnLock,         // The thread itself holds it.
    kCrossedLocks,    // `other` waits for a lock too.
    kHeldLock,        // `other` holds it, and waits for something else.
    kInheritedLock,   // It was held at the fork.
    kAbandonedLock,   // Its holder has ended.
    kUnreleasedLock,  // Its holder is unknown, but every thread waits.
    kInheritedOpenMp,
    kInheritedPool,
    kInheritedNativeState,
    kOwnPool,     // A task waits for one that is queued behind it.
    kUnreadPipe,  // `other` has the pipe's reading end.
    kJoinCycle,
    kUnserved,  // No thread is left to give what `stuck` waits for.
    kCrashed,   // See `crash`. `other` keeps the process alive.
  };

  struct Party {
    Awaited awaited = Awaited::kNothing;
    const Frame* place = nullptr;
    const Thread* thread = nullptr;  // Null in a process that is not sampled.
    int pid = 0;
    std::string_view program = {};  // It lives as long as the profile.
  };

  Shape shape = Shape::kUnserved;
  Party stuck = {};
  std::optional<Party> other = {};
  const Frame* held_at =
      nullptr;  // Where the lock was taken, if that is known.
  bool is_holder_known = false;
  // It waits for a thread of its own process, and that was forked.
  bool may_follow_from_fork = false;
  std::vector<RanksAt> waiting_ranks = {};  // Those that it holds up.
  std::optional<OpenCollective> open = {};  // In which they wait.
  const Crash* crash = nullptr;
};

}  // namespace gpuprof::analysis
