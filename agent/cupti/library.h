#pragma once

#include <optional>
#include <string>

#include "agent/cupti/abi.h"
#include "agent/data/notice.h"

namespace gpuprof::agent::cupti {

struct Library : Functions {
  void* handle = nullptr;
  std::string path;
};

// False in the forked child of a process that had initialised it, where CUPTI
// can hang.
bool has_initialized_cuda();

// How many devices have, or may have, a primary context.
int active_devices();

// Takes the copy that is already mapped, if there is one, because two copies
// collide. It calls nothing in it, and never unloads it.
std::optional<Library> load_library(Notice& why_not);

}  // namespace gpuprof::agent::cupti
