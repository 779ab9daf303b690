#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

namespace gpuprof::cli {

// Takes the signals that would end or suspend us, on a thread of its own.
// Create it before any other thread, so that they all inherit its mask.
//
// Ctrl-Z suspends us only once no thread of a target is stopped.
class SignalWatcher {
 public:
  struct Handlers {
    // INT, TERM or HUP. Returns false to let the signal end this process.
    std::function<bool(int signal, bool from_terminal)> on_quit = {};
    // About ten times a second.
    std::function<void()> on_idle = {};
  };

  // Removes whatever handlers are set when it ends.
  class Scope {
   public:
    explicit Scope(SignalWatcher& watcher) : watcher_(watcher) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { watcher_.set({}); }

   private:
    SignalWatcher& watcher_;
  };

  SignalWatcher();
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher();

  // On return, the handlers from before are no longer running.
  void set(Handlers handlers);

 private:
  void watch();

  sigset_t watched_{};
  sigset_t previous_{};
  std::mutex mutex_;
  Handlers handlers_;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace gpuprof::cli
