#include "daemon/symbols/elf/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>
#include <csignal>
#include <mutex>

#include "lib/arch/cpu.h"

namespace gpuprof::symbols {
namespace {

Address page_of(const void* pointer) {
  return arch::page_start(std::bit_cast<Address>(pointer));
}

void fill_hole(int /*signal*/, siginfo_t* info, void* /*context*/) {
  if (info->si_code != BUS_ADRERR ||
      ::mmap(std::bit_cast<void*>(page_of(info->si_addr)), arch::page_size(),
             PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0) == MAP_FAILED) {
    ::signal(SIGBUS, SIG_DFL);
    ::raise(SIGBUS);
  }
}

void survive_shrinking_files() {
  struct sigaction action {};
  action.sa_sigaction = fill_hole;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, nullptr);
}

}  // namespace

MappedFile::MappedFile(const os::Fd& file) {
  static std::once_flag once;
  std::call_once(once, survive_shrinking_files);

  struct stat status {};
  if (::fstat(file.get(), &status) != 0) return;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void MappedFile::evict(std::span<const std::byte> part) {
  if (part.empty()) return;
  const Address start = page_of(part.data());
  ::madvise(std::bit_cast<void*>(start),
            std::bit_cast<Address>(part.data()) + part.size() - start,
            MADV_DONTNEED);
}

}  // namespace gpuprof::symbols
