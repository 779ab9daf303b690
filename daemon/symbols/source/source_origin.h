// Where one process's source files are, and which of them may be quoted.
#pragma once

#include <memory>
#include <string>

#include "daemon/symbols/file_rights.h"
#include "lib/os/file.h"

namespace gpuprof::symbols {

// A target's "/". It outlasts the target, whose last lines are read after it
// has gone.
struct SourceRoot {
  os::Fd directory;
  // Without this, a container's mounts would end with it, and a path would lead
  // to whatever they had covered.
  os::Fd mount_namespace;
};

// It never changes, so threads may share it.
struct SourceOrigin {
  std::shared_ptr<const SourceRoot> root;
  FileRights rights;
  // On the wall clock. A file that has changed since then may not be the one
  // that the process has compiled.
  Nanos started = 0;
  // For relative paths: $PWD as of its exec, and where it was when it was
  // found.
  std::string first_directory;
  std::string directory;
};

}  // namespace gpuprof::symbols
