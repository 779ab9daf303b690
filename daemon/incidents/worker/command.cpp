#include "daemon/incidents/worker/command.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::incidents {
namespace {

constexpr std::size_t kLongestOutput = 400;
constexpr Nanos kExitPoll = 20 * kMillisecond;

[[noreturn]] void become_shell(const std::string& command, int input,
                               int output) {
  ::setpgid(0, 0);
  ::dup2(input, STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::signal(SIGPIPE, SIG_DFL);
  ::setenv("PATH",
           "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
  ::execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
  ::_exit(127);
}

}  // namespace

void run_command(const std::string& command, const os::Fd& input,
                 Nanos timeout) {
  const Nanos deadline = now() + timeout;
  std::array<int, 2> ends{};
  const pid_t pid = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (pid < 0) {
    throw Error(ErrorCode::kFailed, "cannot start it: " + errno_text(errno));
  }
  if (pid == 0) become_shell(command, input.get(), ends[1]);

  // We keep the writing end too, so that the pipe is readable only with data.
  std::string output;
  siginfo_t ended{};
  for (bool has_more = true;
       (ended.si_pid == 0 || has_more) && now() < deadline;) {
    // It is not reaped, so its id stays that of its group.
    ::waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    std::array<char, 4096> bytes;
    has_more = os::wait_readable(ends[0], ended.si_pid == 0 ? kExitPoll : 0);
    const ssize_t size =
        has_more ? ::read(ends[0], bytes.data(), bytes.size()) : 0;
    output.append(bytes.data(), std::max<ssize_t>(size, 0));
    output.resize(std::min(output.size(), kLongestOutput));
  }
  ::kill(-pid, SIGKILL);
  if (ended.si_code == CLD_EXITED && ended.si_status == 0) return;
  while (output.ends_with('\n')) output.pop_back();
  throw Error(
      ErrorCode::kFailed,
      fmt::format(
          "{}{}{}",
          ended.si_pid == 0
              ? fmt::format("it was killed after {} s", timeout / kSecond)
              : fmt::format("it ended with {} {}",
                            ended.si_code == CLD_EXITED ? "status" : "signal",
                            ended.si_status),
          output.empty() ? "" : ": ", output));
}

}  // namespace gpuprof::incidents
