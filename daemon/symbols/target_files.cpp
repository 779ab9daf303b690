#include "daemon/symbols/target_files.h"

#include <sys/stat.h>

namespace gpuprof::symbols {
namespace {

bool holds_code_or_symbols(const os::Fd& file) {
  struct stat status {};
  Elf64_Ehdr header{};
  // Refuse empty files: those in /proc have no size, and reading some has side
  // effects. Refuse unlinked files: a path can reach one only through
  // /proc/self/fd, which would expose a descriptor of ours.
  return file && ::fstat(file.get(), &status) == 0 && status.st_nlink > 0 &&
         status.st_size > 0 &&
         ::pread(file.get(), &header, sizeof header, 0) == sizeof header &&
         std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         header.e_type != ET_CORE;
}

}  // namespace

std::vector<os::Fd> TargetFiles::open(
    std::span<const std::string> paths) const {
  std::vector<os::Fd> files;
  with_rights(rights_, [&] {
    for (const os::Fd& root : roots_) {
      for (const std::string& path : paths) {
        os::Fd file = os::open_regular_in_root(root.get(), path);
        if (holds_code_or_symbols(file)) files.push_back(std::move(file));
      }
    }
  });
  return files;
}

}  // namespace gpuprof::symbols
