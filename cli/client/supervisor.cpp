#include "cli/client/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

constexpr Nanos kTimeToFinish = 10 * kSecond;
// Slurm warns of a time limit with the last two.
constexpr std::array kPassedOn = {SIGINT,  SIGTERM, SIGHUP,
                                  SIGQUIT, SIGUSR1, SIGUSR2};

[[noreturn]] void be_attendant(
    const std::vector<std::string>& command, os::Fd report,
    const std::function<void(const Child&)>& attend) {
  try {
    Child child(command, {});
    for (const int signal : kPassedOn) std::signal(signal, SIG_IGN);
    // Suspended in the middle of a stop, it would freeze the job.
    for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) {
      std::signal(signal, SIG_IGN);
    }
    const pid_t pid = child.pid();
    std::ignore = ::write(report.get(), &pid, sizeof pid);
    ::close(report.release());
    child.release();
    attend(child);
  } catch (const Error& error) {
    report::print_error(error);
  } catch (const std::exception& exception) {
    report::print_error({ErrorCode::kFailed, exception.what()});
  }
  ::_exit(0);
}

int await_command(pid_t command, pid_t attendant, const sigset_t& signals) {
  Nanos deadline = kNever;
  while (true) {
    int status = 0;
    // The job's orphans come to us too.
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) != 0;) {
      if (ended < 0) return 1;
      if (ended == command) {
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      }
      if (ended != attendant) continue;
      attendant = 0;
      if (WIFSIGNALED(status)) {
        report::print_warnings(
            {{"gpuprof has stopped watching, and has left the command alone"}});
      }
    }
    if (deadline == kNever && has_process_exited(command)) {
      deadline = now() + kTimeToFinish;
    }
    if (attendant != 0 && now() >= deadline) ::kill(attendant, SIGKILL);
    siginfo_t info{};
    const timespec poll = to_timespec(kSecond);
    const int signal = ::sigtimedwait(&signals, &info, &poll);
    // One from the terminal has reached the command already.
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL) {
      ::kill(command, signal);
    }
  }
}

}  // namespace

int run_attended(const std::vector<std::string>& command,
                 const std::function<void(const Child&)>& attend) {
  sigset_t signals;
  sigset_t inherited;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);
  for (const int signal : kPassedOn) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, &inherited);

  std::array<int, 2> ends = {-1, -1};
  const pid_t attendant = ::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
                                  ::pipe2(ends.data(), O_CLOEXEC) == 0
                              ? ::fork()
                              : -1;
  const os::Fd reading(ends[0]);
  os::Fd writing(ends[1]);
  if (attendant == 0) {
    ::sigprocmask(SIG_SETMASK, &inherited, nullptr);
    be_attendant(command, std::move(writing), attend);
  }
  ::close(writing.release());
  pid_t pid = 0;
  if (::read(reading.get(), &pid, sizeof pid) == sizeof pid) {
    return await_command(pid, attendant, signals);
  }
  report::print_warnings(
      {{"gpuprof cannot watch here, and runs the command alone"}});
  ::sigprocmask(SIG_SETMASK, &inherited, nullptr);
  become_command(command);
  return errno == ENOENT ? 127 : 126;
}

}  // namespace gpuprof::cli
