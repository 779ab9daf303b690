// The locks, threads and futures that a sleeping thread's frames refer to.
// Threads are named by their pthread_t.
#pragma once

#include <optional>
#include <vector>

#include "lib/cpython/sync/frame_values.h"

namespace gpuprof::cpython {

// An object, written in C, on which a thread can sleep.
struct Primitive {
  enum class Kind { kLock, kReentrantLock, kSimpleQueue, kSharedSemaphore };

  Kind kind = Kind::kLock;
  Address address = 0;
  Address owner = 0;  // Only a reentrant lock knows it.
};

// The one among the innermost frame's operands that `futex` belongs to.
std::optional<Primitive> awaited_primitive(const Objects& objects,
                                           const FrameValues& innermost,
                                           Address futex);

// The objects written in C whose `with` statements the frame is inside. A plain
// lock has no owner, so only this shows who holds one.
std::vector<Address> entered_objects(const Objects& objects,
                                     const FrameValues& frame);

// For a frame of a method of threading.Condition.
Address lock_of_condition(const Objects& objects, const FrameValues& method);

// For a frame of Thread.join(). Zero if unknown.
Address joined_thread(const Objects& objects, const FrameValues& join);

// Those that the interpreter waits for as it exits.
std::vector<Address> non_daemon_threads(const Objects& objects,
                                        Address interpreter);

// The threads of a ThreadPoolExecutor, given the frame of one's main loop, if
// the task of `future` is still in that executor's queue. Otherwise empty.
std::vector<Address> workers_with_queued(const Objects& objects,
                                         const FrameValues& worker,
                                         Address future);

}  // namespace gpuprof::cpython
