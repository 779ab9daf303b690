// Finds the live CPython runtime in a process, by what is mapped there and
// never by a file's name.
#pragma once

#include <optional>

#include "lib/cpython/layout/layout.h"
#include "lib/os/memory.h"
#include "lib/os/proc/process.h"

namespace gpuprof::cpython {

struct Runtime {
  Address address = 0;  // Of _PyRuntime.
  Address module = 0;   // Where the ELF object that holds it begins.
  Version version;
  Layout layout;
};

struct RuntimeSearch {
  std::optional<Runtime> runtime;
  bool dormant = false;  // CPython is loaded, but not yet or no longer running.
};

// Throws Error for a CPython that we cannot read.
RuntimeSearch find_runtime(pid_t pid, os::Memory& memory,
                           const std::vector<os::Mapping>& mappings);

}  // namespace gpuprof::cpython
