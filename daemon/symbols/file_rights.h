#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "lib/os/proc/process.h"

namespace gpuprof::symbols {

// The credentials that the kernel checks when a thread opens a file.
struct FileRights {
  uid_t uid = -1;
  gid_t gid = -1;
  std::vector<gid_t> groups = {};  // In ascending order.
  std::uint64_t capabilities = 0;  // The effective ones.

  static FileRights of_this_thread();
  static FileRights of(const os::Process& process);
  // From the text of /proc/PID/status.
  static FileRights parse(std::string_view status);
};

// Runs `action` with no more than `rights`, on this thread alone. Does not run
// it if they cannot be taken on.
void with_rights(const FileRights& rights, const std::function<void()>& action);

// Drops all of this thread's capabilities, permanently.
[[nodiscard]] bool drop_capabilities();

}  // namespace gpuprof::symbols
