#pragma once

#include <string>
#include <vector>

#include "daemon/symbols/elf/elf_file.h"

namespace gpuprof::symbols {

// The functions in a file's .symtab, or else in its .dynsym. Names stay in the
// file until asked for: PyTorch's take 78 MB.
class SymbolTable {
 public:
  explicit SymbolTable(const ElfFile& file);

  // Mangled. Empty unless a symbol covers the address: in a stripped file, the
  // nearest one is mostly the wrong one.
  std::string name_at(Address address) const;
  std::optional<Address> start_of(Address address) const;

 private:
  struct Symbol {
    Address start;
    std::uint32_t size;
    std::uint32_t index;
  };

  void add_functions(std::size_t first, std::span<const Elf64_Sym> symbols);
  void sort_by_address();
  std::string name_of(const Elf64_Sym& symbol) const;

  const ElfFile& file_;
  std::span<const std::byte> table_;
  std::span<const std::byte> names_;
  std::vector<Symbol> symbols_;  // By address.
};

}  // namespace gpuprof::symbols
