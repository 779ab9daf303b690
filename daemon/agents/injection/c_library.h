#pragma once

#include <vector>

#include "lib/arch/thread_borrowing.h"
#include "lib/os/memory.h"
#include "lib/os/proc/process.h"

namespace gpuprof::agents {

// What an injection needs to know of a process's loader and allocators.
struct CLibrary {
  struct Range {
    Address start;
    Address end;
  };

  arch::LoaderPlan plan;  // With only the functions filled in.
  // Executable bytes that belong to no segment, by address.
  std::vector<Range> spare_code;
  // Code that may hold a lock which starting a thread needs, by address.
  std::vector<Range> loader;
  std::vector<Range> allocators;  // libc is one.
};

// Throws Error, with only a cause and a fix, if the process cannot be injected.
CLibrary find_c_library(os::Memory& memory,
                        const std::vector<os::Mapping>& mappings);

}  // namespace gpuprof::agents
