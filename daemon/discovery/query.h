#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/os/proc/process.h"

namespace gpuprof::discovery {

// Which processes a capture is of. It does not change once the capture starts.
struct Query {
  std::vector<pid_t> pids;
  bool all = false;
  bool subprocesses = true;
  bool starting = false;             // The pids have yet to start Python.
  std::vector<std::string> job_ids;  // If any, only processes of these.
  // Of processes, not counting launchers and DataLoader workers. Zero: none.
  std::size_t limit = 0;

  // Any other is left out without a word. Called on several threads, as the
  // next is.
  std::function<bool(const os::Process&, const os::Status&)> is_wanted =
      [](const auto&, const auto&) { return true; };
  // Throws Error if whoever asked for the capture may not see this process.
  std::function<void(const os::Process&, const os::Status&)> check_access =
      [](const auto&, const auto&) {};
};

}  // namespace gpuprof::discovery
