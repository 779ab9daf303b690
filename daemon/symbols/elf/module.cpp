#include "daemon/symbols/elf/module.h"

#include <dwarf.h>

#include "daemon/symbols/elf/demangle.h"

namespace gpuprof::symbols {
namespace {

template <typename Entry>
std::optional<Entry> entry_of(const ElfFile::Section* table,
                              std::size_t index) {
  if (table == nullptr || index >= table->bytes.size() / sizeof(Entry)) {
    return std::nullopt;
  }
  return load<Entry>(&table->bytes[index * sizeof(Entry)]);
}

bool has_dwarf(const ElfFile& file) {
  return file.section(".debug_info") != nullptr;
}

}  // namespace

const ElfFile& Module::elf() {
  if (!elf_) elf_.emplace(std::move(file_));
  return *elf_;
}

std::optional<Module::UnwindIndex> Module::unwind_index() {
  struct Header {
    std::uint8_t version;
    std::uint8_t pointer_encoding;
    std::uint8_t count_encoding;
    std::uint8_t table_encoding;
    std::int32_t eh_frame;
    std::uint32_t count;
  };
  const GElf_Phdr* segment = elf().segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return std::nullopt;
  const auto bytes = elf().bytes_at(segment->p_vaddr);
  if (bytes.size() < sizeof(Header)) return std::nullopt;

  // Every linker writes this one encoding, and libunwind searches no other.
  const auto header = load<Header>(bytes.data());
  if (header.version != 1 || (header.pointer_encoding & 7) != DW_EH_PE_udata4 ||
      header.count_encoding != DW_EH_PE_udata4 ||
      header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
      header.count > (bytes.size() - sizeof header) / 8) {
    return std::nullopt;
  }
  return UnwindIndex{segment->p_vaddr, segment->p_vaddr + sizeof header,
                     header.count};
}

const ElfFile& Module::symbol_file() {
  return debug_file_ ? *debug_file_ : elf();
}

void Module::load_symbols() {
  if (source_ && !has_dwarf(elf())) {
    debug_file_ = find_debug_file(elf(), path_, *source_);
  }
  const ElfFile& preferred = symbol_file();
  symbols_.emplace(preferred.section(".symtab") != nullptr ? preferred : elf());
}

void Module::load_dwarf() {
  if (source_) {
    shared_debug_file_ = find_shared_debug_file(symbol_file(), *source_);
  }
  debug_info_.emplace(symbol_file(), shared_debug_file_.get());
}

std::vector<Location> Module::locate(Address address, bool with_dwarf) {
  if (!symbols_) load_symbols();
  std::vector<Location> locations;
  if (with_dwarf && has_dwarf(symbol_file())) {
    if (!debug_info_) load_dwarf();
    locations = debug_info_->locate(address);
  }
  if (locations.empty()) locations.emplace_back();
  // DWARF gives a function with internal linkage no namespace or class.
  if (std::string name = symbols_->name_at(address); !name.empty()) {
    locations.front().function = std::move(name);
  }
  for (const char* name : {".plt", ".plt.sec", ".plt.got"}) {
    const ElfFile::Section* stubs = elf().section(name);
    if (stubs != nullptr &&
        address - stubs->header.sh_addr < stubs->header.sh_size) {
      locations.front().function = name;
    }
  }
  for (Location& location : locations) {
    location.function = demangle(location.function);
  }
  return locations;
}

std::optional<arch::Call> Module::call_before(Address address) {
  constexpr std::size_t kMaxCachedCalls = 1 << 16;
  if (calls_.size() > kMaxCachedCalls) calls_.clear();
  const auto [entry, added] = calls_.try_emplace(address);
  std::optional<arch::Call>& call = entry->second;
  std::array<std::byte, arch::kMaxCallBytes> code;
  if (!added || !elf().copy(elf().bytes_at(address - code.size()), code)) {
    return call;
  }

  call = arch::call_before(code, address);
  return call;
}

std::optional<Address> Module::symbol_start(Address address) {
  if (!symbols_) load_symbols();
  return symbols_->start_of(address);
}

std::optional<std::size_t> Module::symbol_of_slot(Address slot) {
  // Lazy slots and their relocations are in the same order.
  const ElfFile::Section* lazy = elf().section(".rela.plt");
  if (const auto first = entry_of<Elf64_Rela>(lazy, 0)) {
    const auto relocation =
        entry_of<Elf64_Rela>(lazy, (slot - first->r_offset) / sizeof(Address));
    if (relocation && relocation->r_offset == slot) {
      return ELF64_R_SYM(relocation->r_info);
    }
  }

  // A function whose address is also taken has its slot among the data. Linkers
  // put these relocations after the relative ones, of which there are millions.
  if (!data_slots_) {
    data_slots_.emplace();
    const ElfFile::Section* eager = elf().section(".rela.dyn");
    std::size_t left =
        eager == nullptr ? 0 : eager->bytes.size() / sizeof(Elf64_Rela);
    while (left > 0) {
      const auto relocation = entry_of<Elf64_Rela>(eager, --left);
      if (!relocation ||
          ELF64_R_TYPE(relocation->r_info) == arch::kRelocationRelative) {
        break;
      }
      if (ELF64_R_TYPE(relocation->r_info) == arch::kRelocationGlobalData) {
        data_slots_->emplace(relocation->r_offset,
                             ELF64_R_SYM(relocation->r_info));
      }
    }
  }
  const auto found = data_slots_->find(slot);
  if (found == data_slots_->end()) return std::nullopt;
  return found->second;
}

std::optional<Module::Import> Module::import_at(Address address) {
  std::array<std::byte, arch::kMaxPltEntryBytes> code;
  const auto slot = elf().copy(elf().bytes_at(address), code)
                        ? arch::got_entry_of(code, address)
                        : std::nullopt;
  if (!slot) return std::nullopt;

  const auto index = symbol_of_slot(*slot);
  // Not a PLT entry, but a jump through a variable. It is code like any other.
  if (!index) return std::nullopt;
  const auto symbol = entry_of<Elf64_Sym>(elf().section(".dynsym"), *index);
  if (!symbol || symbol->st_shndx == SHN_UNDEF) return Import{};
  return Import{symbol->st_value};
}

std::optional<Address> CodeRange::bias() const {
  const auto address =
      module ? module->elf().address_of_code(file_offset) : std::nullopt;
  if (!address) return std::nullopt;
  return start - *address;
}

}  // namespace gpuprof::symbols
