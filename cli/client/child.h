#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/os/proc/process.h"

namespace gpuprof::cli {

// Returns only on a failure, with errno set.
void become_command(std::vector<std::string> command);

// For a pid that has not been waited for, and so is no other's.
bool has_process_exited(pid_t pid);

// The command of `gpuprof run`. It is forked at once, before we have threads or
// have changed our limits, and waits to be released.
class Child {
 public:
  using Variables = std::map<std::string, std::string>;

  // `variables` are added to its environment. With a `log`, it does without the
  // terminal: it writes there instead, and reads nothing.
  Child(const std::vector<std::string>& command, const Variables& variables,
        const os::Fd& log = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // If it was never released, it exits without running the command.
  ~Child();

  pid_t pid() const { return pid_; }

  // Runs the command. Throws Error if it cannot be executed; wait() then gives
  // 126 or 127, as a shell would.
  void release();
  bool was_released() const { return !gate_; }

  bool has_exited() const { return has_process_exited(pid_); }

  // Passes on a signal, unless the terminal has sent it there already.
  void forward(int signal, bool from_terminal) const;

  // Its exit status, or 128 plus the signal that ended it.
  int wait();

 private:
  std::string program_;
  pid_t pid_ = 0;
  os::Fd gate_;
  std::optional<int> status_;
};

}  // namespace gpuprof::cli
