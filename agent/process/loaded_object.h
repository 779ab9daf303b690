#pragma once

#include <link.h>

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "lib/arch/cpu.h"
#include "lib/base/bytes.h"

namespace gpuprof::agent {

struct AddressRange {
  Address start = 0;
  Address end = 0;

  bool holds(Address address) const {
    return address >= start && address < end;
  }
};

// Where an object keeps the address of a function or a variable.
struct GotEntry {
  Address address = 0;
  bool is_read_only = false;

  Address value() const;
  // Only under the ForkGuard, which keeps two threads from protecting one page,
  // and only once the loader has finished with the object.
  bool write(Address function) const;
};

// A view of one shared object, or of the executable, while it stays loaded.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info);

  std::string_view path() const { return path_; }
  std::string_view file_name() const {
    return path_.substr(path_.rfind('/') + 1);
  }
  const AddressRange& range() const { return range_; }

  // For a slot of a vtable. Empty if the loader has not relocated that address.
  std::optional<GotEntry> entry_at(Address address) const {
    if (!relocated_.holds(address)) return std::nullopt;
    return GotEntry{address, relro_.holds(address)};
  }

  // Calls `visit(GotEntry, const char* name, bool may_be_lazy)`. The name costs
  // a cache miss only if it is read.
  template <typename Visit>
  void for_each_got_entry(Visit visit) const {
    for (const std::span<const Elf64_Rela> table : relocations_) {
      for (const Elf64_Rela& relocation : table) {
        const auto type = ELF64_R_TYPE(relocation.r_info);
        if (type != arch::kRelocationJumpSlot &&
            type != arch::kRelocationGlobalData) {
          continue;
        }
        const Address address = base_ + relocation.r_offset;
        const bool is_read_only = relro_.holds(address);
        visit(GotEntry{address, is_read_only},
              names_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name,
              type == arch::kRelocationJumpSlot && !is_read_only);
      }
    }
  }

 private:
  void read_dynamic_section(const Elf64_Dyn* section);

  std::string_view path_;
  Address base_;
  AddressRange range_;
  AddressRange relro_;      // The pages that the loader has made read-only.
  AddressRange relocated_;  // Those, and the rest of their segment.
  std::array<std::span<const Elf64_Rela>, 2> relocations_;
  const Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
};

}  // namespace gpuprof::agent
