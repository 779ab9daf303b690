// What /proc says about a process.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/bytes.h"
#include "lib/os/file.h"

namespace gpuprof::os {

struct Status {
  std::string name;
  char state = '?';
  pid_t tgid = 0;  // The process that this thread belongs to.
  pid_t parent = 0;
  pid_t tracer = 0;
  pid_t namespace_pid = 0;      // Its id in its own pid namespace.
  std::array<uid_t, 4> uids{};  // Real, effective, saved and file system.
  std::array<gid_t, 4> gids{};
  std::uint64_t permitted_capabilities = 0;
  std::uint64_t effective_capabilities = 0;
  std::uint64_t bounding_capabilities = 0;
  // It changes when a library is loaded. gVisor gives only the size of all
  // mappings, which does too.
  std::uint64_t library_kib = 0;
  std::uint64_t caught_signals = 0;  // Signal N is bit N - 1.
  int threads = 0;
  bool has_memory = false;
  bool seccomp = false;

  bool has_capability(int number) const {
    return (effective_capabilities >> number & 1) != 0;
  }
  bool thread_ended() const { return state == 'Z' || state == 'X'; }
  // The main thread can end alone, as it does when another thread execs.
  bool process_ended() const { return thread_ended() && threads <= 1; }
};

Status parse_status(std::string_view text);

// The unit of times in /proc.
Nanos clock_tick();

// From /proc/PID/stat.
struct Stat {
  std::int64_t start_ticks = 0;  // With the pid, it tells one process for good.
  Nanos cpu_time = 0;            // To a hundredth of a second.
  std::uint64_t minor_faults = 0;
  int threads = 0;
  bool is_fork = false;     // It has not called exec since its fork.
  Address stack_start = 0;  // The main thread's first stack pointer, or zero.
  // As wait() would give it, once the main thread has begun to exit. It is zero
  // for whoever may not trace the process.
  std::optional<int> wait_status = {};

  Nanos age() const;
};

struct Mapping {
  Address start = 0;
  Address end = 0;
  std::uint64_t offset = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool deleted = false;
  std::string path;
};

std::vector<Mapping> parse_mappings(std::string_view text);

// Whether `mapping` is the start of an object that the loader mapped, and so
// has code as well. Touching a data file or a device could be slow, or worse.
bool is_loaded_object(const Mapping& mapping,
                      const std::vector<Mapping>& mappings);

// The element whose [start, end) holds `address`, in a vector sorted by start.
template <typename Range>
const Range* find_range(const std::vector<Range>& ranges, Address address) {
  const auto after = std::partition_point(
      ranges.begin(), ranges.end(),
      [address](const Range& range) { return range.start <= address; });
  if (after == ranges.begin() || address >= after[-1].end) return nullptr;
  return &after[-1];
}

// Holds one process by its /proc directory. Once that process is gone every
// query comes back empty, even if its pid has been used again. Any may throw
// OutOfDescriptors. It never changes, so threads may share it.
class Process {
 public:
  static std::optional<Process> open(pid_t pid);
  static Process self();

  pid_t pid() const { return pid_; }
  int directory() const { return directory_.get(); }
  Process duplicate() const { return {pid_, directory_.duplicate()}; }

  std::optional<Status> status() const;
  std::optional<Stat> stat() const;
  std::optional<Status> thread_status(pid_t tid) const;
  std::vector<pid_t> threads() const;
  std::vector<Mapping> mappings() const;
  std::vector<std::string> command() const;
  std::vector<std::string> environment() const;  // As of its exec.
  std::optional<Nanos> age() const;
  std::string cgroups() const;  // A line for each hierarchy.
  bool is_fork() const;         // It has not called exec since its fork.

  // How far a time namespace has moved its monotonic clock.
  Nanos clock_offset() const;

  // Whether its owner may trace it. A setuid exec and prctl() turn this off.
  bool dumpable() const;

  // `kind` is "pid", "user" and so on. Empty if the kernel will not say.
  std::string namespace_id(std::string_view kind) const;

 private:
  Process(pid_t pid, Fd directory)
      : pid_(pid), directory_(std::move(directory)) {}

  std::vector<std::string> read_list(const std::string& file) const;

  pid_t pid_;
  Fd directory_;
};

std::vector<pid_t> all_pids();

// Tells when any process or thread may have been born.
class BirthWatch {
 public:
  // Whether the kernel has given out an id since the last call.
  bool saw_birth();

 private:
  Fd load_average_ = open_at(AT_FDCWD, "/proc/loadavg");
  std::string newest_id_;
};

}  // namespace gpuprof::os
