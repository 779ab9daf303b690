// Makes a stopped thread of another process start a new thread, which loads a
// library. The borrowed thread restores its own registers and returns by
// itself, so the process does not depend on us at any moment.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/base/bytes.h"

namespace gpuprof::arch {

// The new thread makes two memory files. It waits five seconds for the first to
// be filled and sealed, loads it, and calls `entry_name` in it. If that fails,
// it writes why to the second.
struct LoaderPlan {
  // In the other process.
  Address errno_location = 0;
  Address pthread_create = 0;
  Address pthread_detach = 0;
  Address snprintf = 0;
  Address dprintf = 0;
  Address dlopen = 0;
  Address dlsym = 0;
  Address dlerror = 0;
  Address entry = 0;  // If the library is there already, only this is called.

  std::array<char, 32> library_name = {};
  std::array<char, 32> report_name = {};
  std::array<char, 32> entry_name = {};
  std::array<char, 32> path_format = {};  // From a descriptor to its path.

  Address pthread_self = 0;
};
// The loaders have these offsets as numbers.
static_assert(offsetof(LoaderPlan, entry) == 64 &&
              offsetof(LoaderPlan, path_format) == 168 &&
              offsetof(LoaderPlan, pthread_self) == 200 &&
              sizeof(LoaderPlan) % sizeof(long) == 0);

// Code that runs at any address, and ends with its plan.
std::vector<std::byte> loader_code(const LoaderPlan& plan);

// The stack that a borrowed thread must have left.
inline constexpr Address kBorrowedStack = 32 << 10;

// From the text of /proc/PID/status. The borrowed thread returns to an address
// that no call has pushed, which a shadow stack would forbid.
bool has_shadow_stack(std::string_view status);

// The rest is for the tracer of a thread in a ptrace stop.

struct StopPoint {
  long syscall = -1;  // The call that the stop interrupted, if it restarts.
  std::array<Address, 4> arguments = {};
};

// Empty if the thread has stopped for a signal rather than for us, or could not
// go on exactly as it is.
std::optional<StopPoint> stop_point(pid_t tid);

// Writes `code` at `place`, where it must lie in executable memory, and sends
// the thread there. On failure the thread is as it was. A thread in a system
// call must be in the C library's wrapper of it.
[[nodiscard]] bool divert(pid_t tid, Address place,
                          const std::vector<std::byte>& code);

}  // namespace gpuprof::arch
