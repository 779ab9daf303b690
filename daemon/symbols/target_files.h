#pragma once

#include "daemon/symbols/elf/debug_files.h"
#include "daemon/symbols/file_rights.h"

namespace gpuprof::symbols {

// Opens paths that a target or a worker chose, and so only with the rights of
// that target. It never changes, so threads may share it.
class TargetFiles : public DebugSource {
 public:
  // `roots` are directories that stand for "/": the target's, then the host's.
  TargetFiles(std::vector<os::Fd> roots, FileRights rights)
      : roots_(std::move(roots)), rights_(std::move(rights)) {}

  // Only ELF files, and no core dumps.
  std::vector<os::Fd> open(std::span<const std::string> paths) const override;
  std::optional<uid_t> user() const override { return rights_.uid; }

 private:
  std::vector<os::Fd> roots_;
  FileRights rights_;
};

}  // namespace gpuprof::symbols
