#pragma once

#include <gelf.h>

#include <optional>
#include <string>
#include <vector>

#include "daemon/symbols/elf/mapped_file.h"
#include "lib/base/bytes.h"

namespace gpuprof::symbols {

// An untrusted ELF file. One that is damaged, or is no ELF file, acts as empty.
// Addresses are the file's own, before relocation.
class ElfFile {
 public:
  struct Section {
    GElf_Shdr header;
    std::string name;
    std::span<const std::byte> bytes;  // As in the file.
  };

  static constexpr ssize_t kMaxBuildIdBytes = 64;  // In bytes.

  explicit ElfFile(os::Fd file);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  Elf* handle() const { return elf_; }
  const os::Fd& file() const { return file_; }
  std::span<const std::byte> bytes() const { return mapping_.bytes(); }
  const std::vector<Section>& sections() const { return sections_; }
  const Section* section(std::string_view name) const;
  const GElf_Phdr* segment(Elf64_Word type) const;

  // In hexadecimal, or empty.
  const std::string& build_id() const { return build_id_; }

  // The address at which executable code from this file offset is loaded.
  std::optional<Address> address_of_code(std::uint64_t offset) const;

  // From `address` to the end of its segment.
  std::span<const std::byte> bytes_at(Address address) const;

  // Copies without making the file's pages resident, for scattered reads.
  [[nodiscard]] bool copy(std::span<const std::byte> from,
                          std::span<std::byte> into) const;

 private:
  std::span<const std::byte> slice(std::uint64_t offset,
                                   std::uint64_t size) const;

  os::Fd file_;
  MappedFile mapping_;
  Elf* elf_ = nullptr;
  std::vector<GElf_Phdr> segments_;
  std::vector<Section> sections_;
  std::string build_id_;
};

std::string to_hex(std::span<const std::byte> bytes);

}  // namespace gpuprof::symbols
