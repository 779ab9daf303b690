#include "cli/client/child.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "cli/client/inherited_signals.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

[[noreturn]] void run_when_released(int gate,
                                    const std::vector<std::string>& command) {
  char go = 0;
  if (::read(gate, &go, 1) != 1) ::_exit(1);
  become_command(command);
  const int error = errno;
  ::send(gate, &error, sizeof error, MSG_NOSIGNAL);
  ::_exit(error == ENOENT ? 127 : 126);
}

void leave_terminal(const os::Fd& log) {
  const os::Fd nothing = os::open_at(AT_FDCWD, "/dev/null");
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::isatty(stream) == 0) continue;
    ::dup2(stream == STDIN_FILENO ? nothing.get() : log.get(), stream);
  }
}

}  // namespace

void become_command(std::vector<std::string> command) {
  restore_inherited_signals();
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execvp(arguments.front(), arguments.data());
}

Child::Child(const std::vector<std::string>& command,
             const Variables& variables, const os::Fd& log)
    : program_(command.front()) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0 ||
      (pid_ = ::fork()) < 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot start {}: {}", program_, errno_text(errno)),
                "check the limits on processes and open files (ulimit -a)");
  }
  ::close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ == 0) {
    for (const auto& [name, value] : variables) {
      ::setenv(name.c_str(), value.c_str(), 1);
    }
    if (log) leave_terminal(log);
    run_when_released(ends[1], command);
  }
  gate_ = os::Fd(ends[0]);
}

Child::~Child() {
  if (!gate_) return;
  gate_ = os::Fd();
  wait();
}

void Child::release() {
  const os::Fd gate = std::move(gate_);
  int error = 0;
  // A successful exec closes the other end without sending an errno.
  if (::send(gate.get(), "!", 1, MSG_NOSIGNAL) == 1 &&
      ::read(gate.get(), &error, sizeof error) > 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot run {}: {}", program_, errno_text(error)),
                "name a program after --, as in: -- python train.py");
  }
}

bool has_process_exited(pid_t pid) {
  // Not waitpid(), which would also take the ptrace stops of an embedded
  // sampler.
  const auto process = os::Process::open(pid);
  const auto status = process ? process->status() : std::nullopt;
  return !status || status->process_ended();
}

void Child::forward(int signal, bool from_terminal) const {
  if (!from_terminal && !has_exited()) ::kill(pid_, signal);
}

int Child::wait() {
  while (!status_) {
    // Only look at first. To take the report of a late ptrace stop would hide
    // it from the thread that must end that stop.
    siginfo_t info{};
    if (::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT) != 0) {
      if (errno != EINTR) status_ = 1;
    } else if (info.si_code == CLD_TRAPPED) {
      sleep_for(kMillisecond);
    } else {
      status_ =
          info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
      ::waitpid(pid_, nullptr, 0);
    }
  }
  return *status_;
}

}  // namespace gpuprof::cli
