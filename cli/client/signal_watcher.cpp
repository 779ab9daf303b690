#include "cli/client/signal_watcher.h"

#include "lib/os/ptrace/thread_stopper.h"

namespace gpuprof::cli {
namespace {

constexpr int kWake =
    SIGURG;  // Ignored by default, so a stray one does no harm.

// Gives a blocked signal its default effect, at a moment when no target is
// stopped.
void let_through(int signal) {
  const os::ThreadStopper::Inhibitor no_stops(2 * kSecond);
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::raise(signal);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace

SignalWatcher::SignalWatcher() {
  ::sigemptyset(&watched_);
  for (const int signal : {SIGINT, SIGTERM, SIGTSTP, SIGTTOU, SIGTTIN, kWake}) {
    ::sigaddset(&watched_, signal);
  }
  // Under nohup, SIGHUP must stay ignored.
  struct sigaction hangup {};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) ::sigaddset(&watched_, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &watched_, &previous_);
  thread_ = std::thread(&SignalWatcher::watch, this);
}

SignalWatcher::~SignalWatcher() {
  done_ = true;
  ::pthread_kill(thread_.native_handle(), kWake);
  thread_.join();
  ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

void SignalWatcher::set(Handlers handlers) {
  const std::lock_guard lock(mutex_);
  handlers_ = std::move(handlers);
}

void SignalWatcher::watch() {
  const timespec idle = to_timespec(100 * kMillisecond);
  while (!done_) {
    siginfo_t info{};
    const int signal = ::sigtimedwait(&watched_, &info, &idle);
    const std::lock_guard lock(mutex_);
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP) {
      if (!handlers_.on_quit ||
          !handlers_.on_quit(signal, info.si_code == SI_KERNEL)) {
        let_through(signal);
      }
    } else if (signal > 0 && signal != kWake) {
      let_through(signal);
    }
    if (handlers_.on_idle) handlers_.on_idle();
  }
}

}  // namespace gpuprof::cli
