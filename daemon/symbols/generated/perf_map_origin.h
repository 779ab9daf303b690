#pragma once

#include <sys/types.h>

#include "daemon/symbols/file_rights.h"
#include "lib/os/file.h"

namespace gpuprof::symbols {

// Where one process's /tmp/perf-PID.map would be, and whose it must be. It
// never changes, so threads may share it.
struct PerfMapOrigin {
  os::Fd root;  // The process's "/".
  FileRights rights;
  pid_t namespace_pid = 0;
  Nanos started = 0;  // On the wall clock.
};

}  // namespace gpuprof::symbols
