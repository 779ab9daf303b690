// What the daemon tells the user about a capture, as data. A new notice is a
// code in proto/capture.proto, a struct here and a wording in notice.cpp; it
// does not compile without all three. These are plain values, for any thread.
#pragma once

#include <sys/types.h>

#include <string>
#include <variant>
#include <vector>

#include "lib/base/error.h"
#include "lib/os/clock.h"
#include "proto/capture.pb.h"

namespace gpuprof::notices {

// In each, `pid` is the process that it is about, and `target_failed` says that
// the user asked for that process, so that the command fails without it.

// Finding processes.

struct ProcessUnreadable {
  static constexpr auto kCode = v1::Notice::PROCESS_UNREADABLE;
  pid_t pid;
  Error error;
  bool target_failed;
};

// A requested one, during the window.
struct ProcessExited {
  static constexpr auto kCode = v1::Notice::PROCESS_EXITED;
  pid_t pid;
};

struct ProcessLimitReached {
  static constexpr auto kCode = v1::Notice::PROCESS_LIMIT_REACHED;
  std::size_t limit;
  std::vector<pid_t> left_out;
};

// Processes were left out because of it.
struct DescriptorLimitReached {
  static constexpr auto kCode = v1::Notice::DESCRIPTOR_LIMIT_REACHED;
  static constexpr bool target_failed = true;
};

struct JobNotFound {
  static constexpr auto kCode = v1::Notice::JOB_NOT_FOUND;
  static constexpr bool target_failed = true;
  Error error;
};

struct PythonNotSeen {
  static constexpr auto kCode = v1::Notice::PYTHON_NOT_SEEN;
  bool on_whole_host;  // Otherwise under the command that was run.
};

// Sampling and recording.

// /proc does not give the system call in which a thread sleeps.
struct WaitsNotVisible {
  static constexpr auto kCode = v1::Notice::WAITS_NOT_VISIBLE;
};

struct WindowLate {
  static constexpr auto kCode = v1::Notice::WINDOW_LATE;
  Nanos lateness;
  bool start_had_passed;  // By the time that the processes were found.
};

// The kernel refused ptrace.
struct StopRefused {
  static constexpr auto kCode = v1::Notice::STOP_REFUSED;
  pid_t pid;
  Error error;
};

// So ptrace is used.
struct BpfRefused {
  static constexpr auto kCode = v1::Notice::BPF_REFUSED;
  Error error;
};

struct ProcessFrozen {
  static constexpr auto kCode = v1::Notice::PROCESS_FROZEN;
  pid_t pid;
};

// For lack of descriptors.
struct LibrariesNotOpened {
  static constexpr auto kCode = v1::Notice::LIBRARIES_NOT_OPENED;
  pid_t pid;
};

// The symbol worker, or a download of debug files, failed.
struct SymbolsIncomplete {
  static constexpr auto kCode = v1::Notice::SYMBOLS_INCOMPLETE;
  Error error;
};

struct NvmlHung {
  static constexpr auto kCode = v1::Notice::NVML_HUNG;
};

// Reaching agents.

struct AgentMissing {
  static constexpr auto kCode = v1::Notice::AGENT_MISSING;
  std::vector<pid_t> pids;
  bool wanted_snapshot;
  bool wanted_memory;
  bool wanted_shapes = false;
};

// It is of a release without them.
struct AgentLacksShapes {
  static constexpr auto kCode = v1::Notice::AGENT_LACKS_SHAPES;
  pid_t pid;
};

// It began to trace after the window had opened.
struct AgentLate {
  static constexpr auto kCode = v1::Notice::AGENT_LATE;
  pid_t pid;
  Nanos lateness;
};

// Using it could harm the job.
struct AgentUnsafe {
  static constexpr auto kCode = v1::Notice::AGENT_UNSAFE;
  pid_t pid;
  Error hazard;
  bool target_failed;
};

// The CUDA driver was told to load that tool instead of the agent.
struct OtherToolInjected {
  static constexpr auto kCode = v1::Notice::OTHER_TOOL_INJECTED;
  pid_t pid;
  std::string tool;
};

struct InjectionFailed {
  static constexpr auto kCode = v1::Notice::INJECTION_FAILED;
  pid_t pid;
  Error error;
  bool target_failed;
};

struct AgentCannotListen {
  static constexpr auto kCode = v1::Notice::AGENT_CANNOT_LISTEN;
  pid_t pid;
  int error_number;
};

struct AgentUnreachable {
  static constexpr auto kCode = v1::Notice::AGENT_UNREACHABLE;
  pid_t pid;
  Error error;
  bool target_failed;
};

// It serves a capture whose window this one cannot share.
struct AgentBusy {
  static constexpr auto kCode = v1::Notice::AGENT_BUSY;
  pid_t pid;
};

// Reading agents' streams.

// The capture that opened the agent's window did not ask for them.
struct SharedWindowLacksEvents {
  static constexpr auto kCode = v1::Notice::SHARED_WINDOW_LACKS_EVENTS;
  pid_t pid;
  bool lacks_memory;
  bool lacks_native_stacks;
  bool lacks_shapes = false;
};

// Another capture read the stream so much faster that this one was dropped.
struct SharedWindowTooFast {
  static constexpr auto kCode = v1::Notice::SHARED_WINDOW_TOO_FAST;
  pid_t pid;
};

// This capture ended while work that was launched in its window still ran.
struct SharedWindowLeftEarly {
  static constexpr auto kCode = v1::Notice::SHARED_WINDOW_LEFT_EARLY;
  pid_t pid;
};

struct AgentSilent {
  static constexpr auto kCode = v1::Notice::AGENT_SILENT;
  pid_t pid;
  bool had_started;
};

// Its process ended without running its exit handlers.
struct AgentVanished {
  static constexpr auto kCode = v1::Notice::AGENT_VANISHED;
  pid_t pid;
};

struct AgentStreamFailed {
  static constexpr auto kCode = v1::Notice::AGENT_STREAM_FAILED;
  pid_t pid;
  int grpc_status;
};

struct AgentDataInvalid {
  static constexpr auto kCode = v1::Notice::AGENT_DATA_INVALID;
  pid_t pid;
};

struct SnapshotFailed {
  static constexpr auto kCode = v1::Notice::SNAPSHOT_FAILED;
  enum class Reason : std::uint8_t { kAgentError, kInvalid, kTooLarge };
  pid_t pid;
  Reason reason;
  std::string agent_error = {};
};

// Ending a capture early.

struct QuotaReached {
  static constexpr auto kCode = v1::Notice::QUOTA_REACHED;
  Error error;
};

struct CaptureFailed {
  static constexpr auto kCode = v1::Notice::CAPTURE_FAILED;
  static constexpr bool target_failed = true;
  Error error;
};

// Who owns the memory.

// Its build of PyTorch lays tensors out in a way that we do not know.
struct TensorsNotRead {
  static constexpr auto kCode = v1::Notice::TENSORS_NOT_READ;
  pid_t pid;
};

struct OwnersIncomplete {
  static constexpr auto kCode = v1::Notice::OWNERS_INCOMPLETE;
  enum class Reason : std::uint8_t { kTooLarge, kNoOptimizer };
  pid_t pid;
  Reason reason;
};

struct GreenletsIncomplete {
  static constexpr auto kCode = v1::Notice::GREENLETS_INCOMPLETE;
  pid_t pid;
  bool is_free_threaded;  // Otherwise its objects were too many, or too busy.
};

// In the order of their codes.
using Notice =
    std::variant<ProcessUnreadable, ProcessExited, ProcessLimitReached,
                 DescriptorLimitReached, JobNotFound, PythonNotSeen,
                 WaitsNotVisible, WindowLate, StopRefused, ProcessFrozen,
                 LibrariesNotOpened, SymbolsIncomplete, NvmlHung, AgentMissing,
                 AgentLate, AgentUnsafe, OtherToolInjected, InjectionFailed,
                 AgentCannotListen, AgentUnreachable, AgentBusy,
                 SharedWindowLacksEvents, SharedWindowTooFast,
                 SharedWindowLeftEarly, AgentSilent, AgentVanished,
                 AgentStreamFailed, AgentDataInvalid, SnapshotFailed,
                 QuotaReached, CaptureFailed, TensorsNotRead, OwnersIncomplete,
                 AgentLacksShapes, BpfRefused, GreenletsIncomplete>;
using Notices = std::vector<Notice>;

// With its text and fix, which are all that a released reader can show.
v1::Notice to_message(const Notice& notice);

// An agent words its own notices. This bounds one, since it is untrusted, and
// says which process it came from.
v1::Notice from_agent(pid_t pid, const v1::Notice& notice);

}  // namespace gpuprof::notices
