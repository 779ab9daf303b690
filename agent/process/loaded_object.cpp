#include "agent/process/loaded_object.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "agent/process/own_memory.h"

namespace gpuprof::agent {

Address GotEntry::value() const {
  return std::atomic_ref(*pointer_to<Address>(address)).load();
}

bool GotEntry::write(Address function) const {
  void* page = pointer_to(arch::page_start(address));
  if (is_read_only &&
      ::mprotect(page, arch::page_size(), PROT_READ | PROT_WRITE) != 0) {
    return false;
  }
  std::atomic_ref(*pointer_to<Address>(address)) = function;
  if (is_read_only) ::mprotect(page, arch::page_size(), PROT_READ);
  return true;
}

LoadedObject::LoadedObject(const dl_phdr_info& info)
    : path_(info.dlpi_name), base_(info.dlpi_addr), range_{~Address{0}, 0} {
  const Elf64_Dyn* dynamic = nullptr;
  for (const auto& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    const Address start = base_ + segment.p_vaddr;
    const Address end = start + segment.p_memsz;
    if (segment.p_type == PT_LOAD) {
      range_ = {std::min(range_.start, start), std::max(range_.end, end)};
    } else if (segment.p_type == PT_GNU_RELRO) {
      relro_ = {arch::page_start(start), arch::page_start(end)};
      relocated_ = {start, end};
    } else if (segment.p_type == PT_DYNAMIC) {
      dynamic = pointer_to<const Elf64_Dyn>(start);
    }
  }
  if (dynamic != nullptr) read_dynamic_section(dynamic);
}

void LoadedObject::read_dynamic_section(const Elf64_Dyn* section) {
  const auto number = [section](Elf64_Sxword tag) -> Address {
    for (const Elf64_Dyn* at = section; at->d_tag != DT_NULL; ++at) {
      if (at->d_tag == tag) return at->d_un.d_val;
    }
    return 0;
  };
  // glibc adds the base to these, unless the section is read-only.
  const auto address = [&](Elf64_Sxword tag) {
    const Address value = number(tag);
    return range_.holds(value) ? value : base_ + value;
  };
  const auto table = [&](Elf64_Sxword start, Elf64_Sxword size) {
    return std::span(pointer_to<const Elf64_Rela>(address(start)),
                     number(size) / sizeof(Elf64_Rela));
  };
  symbols_ = pointer_to<const Elf64_Sym>(address(DT_SYMTAB));
  names_ = pointer_to<const char>(address(DT_STRTAB));
  const auto data = table(DT_RELA, DT_RELASZ);
  relocations_ = {table(DT_JMPREL, DT_PLTRELSZ),
                  data.subspan(std::min(number(DT_RELACOUNT), data.size()))};
}

}  // namespace gpuprof::agent
