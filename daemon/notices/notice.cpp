#include "daemon/notices/notice.h"

#include <fmt/format.h>

#include <span>
#include <utility>

#include "lib/base/text.h"
#include "lib/control/agent_endpoint.h"
#include "lib/control/limits.h"
#include "lib/os/descriptors.h"

namespace gpuprof::notices {
namespace {

constexpr int kFirstDaemonCode = v1::Notice::PROCESS_UNREADABLE;
constexpr std::size_t kLongestAgentText = 1024;
constexpr std::size_t kLongestSnapshotError = 300;

template <std::size_t... index>
constexpr bool has_every_code(std::index_sequence<index...> /*unused*/) {
  int last = kFirstDaemonCode - 1;
  return ((std::exchange(last,
                         std::variant_alternative_t<index, Notice>::kCode) <
           std::variant_alternative_t<index, Notice>::kCode) &&
          ...) &&
         last == v1::Notice::Code_MAX;
}
static_assert(
    has_every_code(std::make_index_sequence<std::variant_size_v<Notice>>()),
    "Notice needs one alternative for each of the daemon's codes, in order");

struct Wording {
  std::string text;
  std::string fix = {};
};

Wording word(const Error& error) { return {error.cause(), error.fix()}; }

std::string first_pids(std::span<const pid_t> pids, std::size_t most) {
  return fmt::format("{}{}",
                     fmt::join(pids.first(std::min(pids.size(), most)), ", "),
                     pids.size() > most ? ", ..." : "");
}

Wording word(const ProcessUnreadable& notice) { return word(notice.error); }

Wording word(const ProcessExited& notice) {
  return {fmt::format(
      "process {} exited during the capture; its samples until then are kept",
      notice.pid)};
}

Wording word(const ProcessLimitReached& notice) {
  return {fmt::format("the limit of {} {} left out pid {}", notice.limit,
                      notice.limit == 1 ? "process" : "processes",
                      first_pids(notice.left_out, 16)),
          "raise the limit on processes"};
}

Wording word(const DescriptorLimitReached& /*notice*/) {
  const os::OutOfDescriptors lack;
  return {"some processes are left out: " + lack.cause(), lack.fix()};
}

Wording word(const JobNotFound& notice) { return word(notice.error); }

Wording word(const PythonNotSeen& notice) {
  return {"no Python process was seen",
          notice.on_whole_host ? "other users' processes need sudo"
                               : "the command must run Python, itself or in a "
                                 "child, for a few milliseconds at least"};
}

Wording word(const WaitsNotVisible& /*notice*/) {
  return {
      "this system's /proc does not tell where threads sleep, as under gVisor: "
      "there are no native stacks, and a wait for the GIL shows as blocked",
      "for those, run the job on a Linux kernel"};
}

Wording word(const WindowLate& notice) {
  return {fmt::format("the window opened {:.3f} s late{}",
                      to_seconds(notice.lateness),
                      notice.start_had_passed
                          ? ": its start had passed by the time the processes "
                            "were found"
                          : ""),
          "ask for a later start"};
}

Wording word(const StopRefused& notice) {
  return {notice.error.cause() + ", so they have Python stacks only",
          notice.error.fix()};
}

Wording word(const BpfRefused& notice) {
  return {notice.error.cause() +
              ", so running threads are stopped for their native stacks",
          notice.error.fix()};
}

Wording word(const GreenletsIncomplete& notice) {
  if (notice.is_free_threaded) {
    return {fmt::format("the parked greenlets of process {} are not shown, "
                        "because its Python is free-threaded",
                        notice.pid),
            "run the job on a build with the GIL"};
  }
  return {fmt::format("some parked greenlets of process {} may be missing: its "
                      "objects are too many to search, or changed too fast",
                      notice.pid),
          "dump it again"};
}

Wording word(const ProcessFrozen& notice) {
  return {fmt::format("process {} was frozen by its cgroup, and is shown as "
                      "stopped for that time",
                      notice.pid),
          "thaw it, as with `docker unpause` or `systemctl thaw`"};
}

Wording word(const LibrariesNotOpened& notice) {
  const os::OutOfDescriptors lack;
  return {fmt::format("some native frames of process {} are missing: {}",
                      notice.pid, lack.cause()),
          lack.fix()};
}

Wording word(const SymbolsIncomplete& notice) { return word(notice.error); }

Wording word(const NvmlHung& /*notice*/) {
  return {
      "NVML does not answer, so the GPUs' utilisation, memory, power and "
      "health are "
      "missing",
      "if nvidia-smi hangs too, look for Xid errors in the kernel's log"};
}

Wording word(const AgentMissing& notice) {
  return {fmt::format("there are no {}: process {} {} no agent",
                      notice.wanted_snapshot ? "snapshots"
                      : notice.wanted_memory ? "allocations or GPU events"
                      : notice.wanted_shapes ? "shapes or GPU events"
                                             : "GPU events",
                      first_pids(notice.pids, 8),
                      notice.pids.size() == 1 ? "has" : "have"),
          "to get them, add --inject; or start the job with `gpuprof run`, or "
          "with LD_PRELOAD=$(gpuprof agent-path)"};
}

Wording word(const AgentLacksShapes& notice) {
  return {fmt::format("process {}: there are no operators or shapes, since its "
                      "agent is from gpuprof 0.1.0",
                      notice.pid),
          "restart the job, so that it gets this release's agent"};
}

Wording word(const AgentLate& notice) {
  return {fmt::format("process {}: its events begin {:.3f} s into the window, "
                      "since its agent was not ready",
                      notice.pid, to_seconds(notice.lateness)),
          "ask for a later start"};
}

Wording word(const AgentUnsafe& notice) {
  return {fmt::format("process {}: there are only stacks, because {}",
                      notice.pid, notice.hazard.cause()),
          notice.hazard.fix()};
}

Wording word(const OtherToolInjected& notice) {
  return {fmt::format("process {}: another tool ({}) is in "
                      "CUDA_INJECTION64_PATH, so there are only stacks",
                      notice.pid, notice.tool),
          "capture a job that runs without Nsight and its like, or pass "
          "--inject to try all the same"};
}

Wording word(const InjectionFailed& notice) {
  return {fmt::format("cannot inject the agent into process {}: {}", notice.pid,
                      notice.error.cause()),
          notice.error.fix()};
}

Wording word(const AgentCannotListen& notice) {
  return {fmt::format("the agent in process {} cannot listen: {}", notice.pid,
                      errno_text(notice.error_number)),
          fmt::format("give the job a writable /dev/shm or /tmp, and room for "
                      "a thread and {} descriptors",
                      control::kFreeDescriptorsNeeded)};
}

Wording word(const AgentUnreachable& notice) { return word(notice.error); }

Wording word(const AgentBusy& notice) {
  return {fmt::format("the agent in process {} is serving another capture, so "
                      "there are only stacks",
                      notice.pid),
          "capture again when that one has ended"};
}

Wording word(const SharedWindowLacksEvents& notice) {
  std::vector<std::string_view> lacks;
  if (notice.lacks_memory) lacks.emplace_back("allocations");
  if (notice.lacks_shapes) lacks.emplace_back("shapes");
  if (notice.lacks_native_stacks) lacks.emplace_back("native frames in events");
  return {fmt::format("process {}: there are no {}, because its agent is "
                      "serving a capture that began without them",
                      notice.pid, fmt::join(lacks, " or ")),
          "capture again when the other captures of it have ended"};
}

Wording word(const SharedWindowTooFast& notice) {
  return {fmt::format("this capture fell far behind another of process {}, so "
                      "its events end there",
                      notice.pid),
          "take one capture at a time"};
}

Wording word(const SharedWindowLeftEarly& notice) {
  return {fmt::format("process {}: its last GPU events may be missing, since "
                      "they had not come when this capture left its agent to "
                      "another",
                      notice.pid),
          "take one capture at a time"};
}

Wording word(const AgentSilent& notice) {
  return {
      fmt::format(
          "the agent in process {} does not answer, so {} missing", notice.pid,
          notice.had_started ? "its last events are" : "its events are"),
      "check whether the process is stopped, or another capture is using its "
      "agent"};
}

Wording word(const AgentVanished& notice) {
  return {fmt::format(
      "process {} ended without warning its agent (a kill, a crash, an exec or "
      "os._exit), so its last events may be missing",
      notice.pid)};
}

Wording word(const AgentStreamFailed& notice) {
  return {fmt::format(
              "the stream from the agent in process {} failed (gRPC status {})",
              notice.pid, notice.grpc_status),
          "check that the agent is that of this gpuprof"};
}

Wording word(const AgentDataInvalid& notice) {
  return {fmt::format(
              "the agent in process {} sent nonsense, so its events end there",
              notice.pid),
          "check that the job does not overwrite memory, and that the agent is "
          "that of this gpuprof"};
}

std::string cause_of(const SnapshotFailed& notice) {
  switch (notice.reason) {
    case SnapshotFailed::Reason::kAgentError:
      return notice.agent_error.substr(0, kLongestSnapshotError);
    case SnapshotFailed::Reason::kTooLarge:
      return fmt::format("it is larger than {} MiB",
                         control::kMaxSnapshotBytes >> 20);
    case SnapshotFailed::Reason::kInvalid:
      break;
  }
  return "its agent sent nonsense";
}

Wording word(const SnapshotFailed& notice) {
  return {fmt::format("there is no snapshot of process {}: {}", notice.pid,
                      cause_of(notice)),
          "a snapshot is of PyTorch's native CUDA allocator; for other memory, "
          "use `gpuprof capture --memory`"};
}

Wording word(const QuotaReached& notice) {
  return {"the capture ends early: " + notice.error.cause(),
          notice.error.fix()};
}

Wording word(const CaptureFailed& notice) { return word(notice.error); }

Wording word(const TensorsNotRead& notice) {
  return {fmt::format("the tensors of process {} have an unknown layout, so "
                      "its memory is not split into parameters, gradients and "
                      "optimizer state",
                      notice.pid),
          "use an official build of PyTorch 2.1 to 2.16, or a newer gpuprof"};
}

Wording word(const OwnersIncomplete& notice) {
  if (notice.reason == OwnersIncomplete::Reason::kNoOptimizer) {
    return {fmt::format("process {} has gradients, but no optimizer was found, "
                        "so any state of one is not told from the rest",
                        notice.pid),
            "keep the optimizer in a variable, or an attribute of one"};
  }
  return {fmt::format("the tensors of process {} were too many to read in "
                      "time, so its memory is not split into parameters, "
                      "gradients and optimizer state",
                      notice.pid),
          "capture for longer, or fewer processes at once"};
}

template <typename Data>
v1::Notice message_of(const Data& data) {
  const Wording wording = word(data);
  v1::Notice message;
  message.set_code(Data::kCode);
  message.set_text(valid_utf8(wording.text));
  message.set_fix(valid_utf8(wording.fix));
  if constexpr (requires { data.pid; }) message.set_pid(data.pid);
  if constexpr (requires { data.target_failed; }) {
    message.set_target_failed(data.target_failed);
  }
  return message;
}

}  // namespace

v1::Notice to_message(const Notice& notice) {
  return std::visit([](const auto& data) { return message_of(data); }, notice);
}

v1::Notice from_agent(pid_t pid, const v1::Notice& notice) {
  const auto cut = [](const std::string& text) {
    return valid_utf8(text.substr(0, kLongestAgentText));
  };
  v1::Notice message;
  // A newer agent may have codes that we do not know, but never the daemon's.
  if (notice.code() > 0 && notice.code() < kFirstDaemonCode) {
    message.set_code(notice.code());
  }
  message.set_pid(pid);
  message.set_text(fmt::format("process {}: {}", pid, cut(notice.text())));
  message.set_fix(cut(notice.fix()));
  return message;
}

}  // namespace gpuprof::notices
