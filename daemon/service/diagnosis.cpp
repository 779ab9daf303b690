#include "daemon/service/diagnosis.h"

#include <fmt/core.h>

#include "daemon/sampling/bpf/bpf_copier.h"
#include "daemon/service/sessions/session.h"
#include "lib/base/text.h"
#include "lib/control/agent_file.h"
#include "lib/os/ptrace/refusal.h"

namespace gpuprof::service {
namespace {

using Check = v1::DiagnoseResponse::Check;

class Checks {
 public:
  void add(const std::string& name, Check::Result result,
           const std::string& text, const std::string& fix = {}) {
    Check& check = *response_.add_checks();
    check.set_name(name);
    check.set_result(result);
    check.set_text(valid_utf8(text));
    check.set_fix(valid_utf8(fix));
  }
  const v1::DiagnoseResponse& response() const { return response_; }

 private:
  v1::DiagnoseResponse response_;
};

void check_host(Checks& checks) {
  const os::Privileges self = os::Privileges::current();
  if (self.can_trace_any()) {
    checks.add("privileges", Check::OK, "the sampler has CAP_SYS_PTRACE");
  } else {
    checks.add(
        "privileges", Check::LIMITED,
        fmt::format(
            "without CAP_SYS_PTRACE, only processes of uid {} can be read",
            self.status.uids[1]),
        self.in_container ? "start the container with --cap-add SYS_PTRACE"
                          : "use sudo for the others");
  }

  const std::string yama = fmt::format("ptrace_scope is {}", self.yama_scope);
  if (self.yama_scope >= 3) {
    checks.add("Yama", Check::FAILED, yama + ": nobody may attach",
               "lower kernel.yama.ptrace_scope and reboot");
  } else if (self.yama_scope == 0 || self.can_trace_any()) {
    checks.add("Yama", Check::OK, "no restriction applies");
  } else {
    checks.add("Yama", self.yama_scope == 1 ? Check::LIMITED : Check::FAILED,
               yama + (self.yama_scope == 1 ? ": only `gpuprof run` works"
                                            : ": only root may attach"),
               "start gpuprofd as root, use sudo, or sysctl "
               "kernel.yama.ptrace_scope=0");
  }

  if (self.memory_reads_filtered) {
    checks.add("seccomp", Check::FAILED, "a filter forbids process_vm_readv()",
               "allow it in the seccomp profile");
  } else if (self.ptrace_filtered) {
    checks.add(
        "seccomp", Check::LIMITED,
        "a filter forbids ptrace(), so running threads have no native stacks",
        "allow it in the seccomp profile, or pass --no-native");
  } else {
    checks.add("seccomp", Check::OK,
               "process_vm_readv() and ptrace() are allowed");
  }

  if (os::read_file("/proc/self/schedstat").value_or("0 0 0\n") != "0 0 0\n") {
    checks.add("scheduler", Check::OK,
               "sleeping threads are recognised, and cost almost nothing");
  } else {
    checks.add("scheduler", Check::LIMITED,
               "without schedstat, sleeping threads are read at every tick",
               "use a kernel with CONFIG_SCHED_INFO, or a lower --rate");
  }
}

bool check_bpf(Checks& checks) {
  try {
    const sampling::BpfCopier copier;
    checks.add("BPF", Check::OK, "native stacks are sampled without a stop");
    return true;
  } catch (const Error& error) {
    checks.add("BPF", Check::LIMITED,
               error.cause() + ", so each native sample stops its thread",
               error.fix());
    return false;
  }
}

void check_agent_file(Checks& checks) {
  try {
    checks.add("agent", Check::OK, control::agent_path());
  } catch (const Error& error) {
    checks.add("agent", Check::LIMITED, error.cause(), error.fix());
  }
}

void check_gpu_events(const v1::Process& process, Checks& checks) {
  if (!process.cuda()) return;
  if (process.agent().empty()) {
    checks.add("GPU events", Check::LIMITED,
               fmt::format("process {} has CUDA but no agent", process.pid()),
               "capture with --inject");
  } else {
    checks.add("GPU events", Check::OK,
               fmt::format("the agent in process {} is {}", process.pid(),
                           process.agent()));
  }
}

void check_targets(const sampling::Options& options, bool has_bpf,
                   Checks& checks) {
  sampling::SampleBatch batch;
  try {
    batch = sample_once(options);
  } catch (const Error& error) {
    return checks.add("Python stacks", Check::FAILED, error.cause(),
                      error.fix());
  }
  std::map<pid_t, v1::Process> latest;
  for (const v1::Process& process : batch.descriptions.processes) {
    latest[process.pid()] = process;
  }
  for (const auto& [pid, record] : latest) {
    checks.add(
        "Python stacks", Check::OK,
        fmt::format("process {} runs Python {}", pid, record.python_version()));
    check_gpu_events(record, checks);
    // A sample stops only running threads, so ask even if it met no refusal.
    const auto process = os::Process::open(pid);
    const auto refusal =
        process ? os::explain_stop_refusal(*process, pid) : std::nullopt;
    if (refusal) {
      checks.add(
          "native stacks", Check::LIMITED,
          refusal->cause() +
              (has_bpf ? "; that holds for dumps, not for captures" : ""),
          refusal->fix());
    } else {
      checks.add("native stacks", Check::OK,
                 fmt::format("nothing else is tracing process {}", pid));
    }
  }
  for (const notices::Notice& data : batch.notices) {
    const v1::Notice notice = notices::to_message(data);
    checks.add("other processes", Check::LIMITED, notice.text(), notice.fix());
  }
}

}  // namespace

v1::DiagnoseResponse diagnose(const sampling::Options& options) {
  Checks checks;
  check_host(checks);
  const bool has_bpf = check_bpf(checks);
  check_agent_file(checks);
  if (!options.targets.pids.empty()) check_targets(options, has_bpf, checks);
  return checks.response();
}

}  // namespace gpuprof::service
