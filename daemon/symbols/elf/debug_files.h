// Finds the separate files that hold a binary's symbols and DWARF.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/symbols/elf/elf_file.h"

namespace gpuprof::symbols {

// Where debug files come from. Any of them may be the wrong one.
class DebugSource {
 public:
  virtual ~DebugSource() = default;

  // What there is at these paths, the most likely first.
  virtual std::vector<os::Fd> open(
      std::span<const std::string> paths) const = 0;
  virtual os::Fd download(const std::string& /*build_id*/) const { return {}; }
  // The user with whose rights files are opened.
  virtual std::optional<uid_t> user() const { return std::nullopt; }
};

// By build id, else by .gnu_debuglink, else by download. A file that does not
// match is ignored.
std::unique_ptr<ElfFile> find_debug_file(const ElfFile& binary,
                                         const std::string& path,
                                         const DebugSource& source);

// The file that .gnu_debugaltlink names.
std::unique_ptr<ElfFile> find_shared_debug_file(const ElfFile& debug,
                                                const DebugSource& source);

}  // namespace gpuprof::symbols
