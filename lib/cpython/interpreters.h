// The interpreters of a runtime: their threads, GILs and garbage collectors.
#pragma once

#include <array>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/cpython/objects.h"
#include "lib/cpython/runtime.h"
#include "lib/cpython/stack_reader.h"

namespace gpuprof::cpython {

struct ThreadState {
  ThreadStateId id;
  Address pthread = 0;
  pid_t tid = 0;  // In the target's pid namespace. Zero before 3.11.
  bool may_run_jit_code = false;  // Only 3.13 needs to be told.
};

struct Interpreter {
  Address address = 0;
  Address gil = 0;  // Interpreters may share one.
  Address gc = 0;
  std::vector<ThreadState> threads;
};

// An interpreter's locks at one moment.
struct Locks {
  // The thread state that last had the GIL, or that is stopping the world in a
  // free-threaded build.
  Address last_holder = 0;
  // Counts changes of the last holder. Only a holder changes its frames.
  std::uint64_t switches = 0;
  bool gil_held = false;
  bool collecting = false;

  bool operator==(const Locks&) const = default;
};

// Without its threads.
Interpreter interpreter_at(os::Memory& memory, const Runtime& runtime,
                           Address address);

// Oldest first. No value if a list changed during the walk. A finalized runtime
// gives an empty vector.
std::optional<std::vector<Interpreter>> list_interpreters(
    os::Memory& memory, const Runtime& runtime);

// Whether an interpreter or a thread state has been made since the listing that
// gave `interpreter`. It is far cheaper than another listing.
bool has_newer_states(os::Memory& memory, const Runtime& runtime,
                      const Interpreter& interpreter,
                      Address newest_interpreter);

// Room for an interpreter's locks, for whoever serves the requests.
class LockCopy {
 public:
  LockCopy(const Layout& layout, const Interpreter& interpreter);
  LockCopy(const LockCopy&) = delete;
  LockCopy& operator=(const LockCopy&) = delete;

  std::span<os::ReadRequest> requests();
  Locks locks() const;

 private:
  bool is_free_threaded() const {
    return layout_.interp_world_stopper != kAbsent;
  }

  const Layout& layout_;
  std::array<std::byte, 64> gil_ = {};
  std::int32_t collecting_ = 0;
  Address stopper_ = 0;
  std::array<os::ReadRequest, 3> requests_;
};

Locks read_locks(os::Memory& memory, const Layout& layout,
                 const Interpreter& interpreter);

// The code objects of the Python functions in gc.callbacks.
std::vector<Address> gc_callback_code(const Objects& objects,
                                      const Interpreter& interpreter);

// The names that the threading module gives, by pthread_t.
std::unordered_map<Address, std::string> thread_names(const Objects& objects,
                                                      Address interpreter);

}  // namespace gpuprof::cpython
