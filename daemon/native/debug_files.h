// Finds the separate files that hold a binary's symbols and DWARF.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/native/elf_file.h"

namespace gpuprof::native {

// Open directories that stand for "/": the target's, then the host's.
using Roots = std::vector<std::shared_ptr<const os::Fd>>;

// By build id, else by .gnu_debuglink. A file that does not match is ignored.
std::unique_ptr<ElfFile> find_debug_file(const ElfFile& binary,
                                         const std::string& path,
                                         const Roots& roots);

// The file that .gnu_debugaltlink names.
std::unique_ptr<ElfFile> find_shared_debug_file(const ElfFile& debug,
                                                const Roots& roots);

}  // namespace gpuprof::native
