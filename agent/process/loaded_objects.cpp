#include "agent/process/loaded_objects.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <atomic>

#include "agent/process/own_memory.h"
#include "lib/arch/cpu.h"

namespace gpuprof::agent {
namespace {

// The part that the loader has made read-only.
struct Relro {
  const link_map* object = nullptr;
  Address start = 0;
  Address end = 0;
};

Relro relro_of(const link_map& object) {
  Relro found{&object};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        Relro& relro = *static_cast<Relro*>(data);
        if (info->dlpi_name != relro.object->l_name) return 0;
        for (const auto& segment :
             std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (segment.p_type != PT_GNU_RELRO) continue;
          const Address start = info->dlpi_addr + segment.p_vaddr;
          relro.start = start & ~(arch::kPageSize - 1);
          relro.end = (start + segment.p_memsz) & ~(arch::kPageSize - 1);
        }
        return 1;
      },
      &found);
  return found;
}

bool overwrite(Address got_entry, void* function, const Relro& relro) {
  const bool is_protected = got_entry >= relro.start && got_entry < relro.end;
  void* page = pointer_to(got_entry & ~(arch::kPageSize - 1));
  if (is_protected &&
      ::mprotect(page, arch::kPageSize, PROT_READ | PROT_WRITE) != 0) {
    return false;
  }
  std::atomic_ref(*pointer_to<void*>(got_entry)) = function;
  if (is_protected) ::mprotect(page, arch::kPageSize, PROT_READ);
  return true;
}

}  // namespace

std::vector<std::string> loaded_objects(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    std::vector<std::string> paths;
  } search{prefix, {}};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) noexcept {
        Search& wanted = *static_cast<Search*>(data);
        const std::string_view path = info->dlpi_name;
        try {
          if (path.substr(path.rfind('/') + 1).starts_with(wanted.prefix)) {
            wanted.paths.emplace_back(path);
          }
        } catch (const std::bad_alloc&) {
          return 1;  // An exception would leave the loader's lock held.
        }
        return 0;
      },
      &search);
  return std::move(search.paths);
}

std::size_t redirect_imports(const std::string& path,
                             std::span<const Import> imports) {
  // This also waits for a load in progress, whose pages we must not protect.
  void* handle = ::dlopen(path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
  link_map* object = nullptr;
  if (handle == nullptr || ::dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0) {
    return 0;
  }

  const auto entry = [object](Elf64_Sxword tag) -> Address {
    for (const Elf64_Dyn* at = object->l_ld; at->d_tag != DT_NULL; ++at) {
      if (at->d_tag == tag) return at->d_un.d_val;
    }
    return 0;
  };
  const auto table = [&](Elf64_Sxword address, Elf64_Sxword size) {
    return std::span(pointer_to<const Elf64_Rela>(entry(address)),
                     entry(size) / sizeof(Elf64_Rela));
  };
  const auto* symbols = pointer_to<const Elf64_Sym>(entry(DT_SYMTAB));
  const auto* names = pointer_to<const char>(entry(DT_STRTAB));
  const Relro relro = relro_of(*object);

  std::size_t changed = 0;
  for (const auto relocations :
       {table(DT_JMPREL, DT_PLTRELSZ),
        table(DT_RELA, DT_RELASZ).subspan(entry(DT_RELACOUNT))}) {
    for (const Elf64_Rela& relocation : relocations) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type != arch::kRelocationJumpSlot &&
          type != arch::kRelocationGlobalData) {
        continue;
      }
      const char* name =
          names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      for (const Import& import : imports) {
        if (std::strcmp(name, import.name) == 0 &&
            overwrite(object->l_addr + relocation.r_offset, import.function,
                      relro)) {
          ++changed;
        }
      }
    }
  }
  return changed;
}

}  // namespace gpuprof::agent
