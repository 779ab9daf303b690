#include "daemon/symbols/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fmt/core.h>

#include <algorithm>

#include "lib/arch/cpu.h"

namespace gpuprof::symbols {

std::string to_hex(std::span<const std::byte> bytes) {
  std::string text;
  for (const std::byte byte : bytes) {
    text += fmt::format("{:02x}", std::to_integer<int>(byte));
  }
  return text;
}

ElfFile::ElfFile(os::Fd file) : file_(std::move(file)), mapping_(file_) {
  constexpr std::size_t kMaxHeaders = 65'536;
  [[maybe_unused]] static const unsigned version = ::elf_version(EV_CURRENT);

  // Tables are read as they lie in the file.
  if (bytes().size() < sizeof(Elf64_Ehdr) ||
      bytes()[EI_DATA] != std::byte{arch::kElfByteOrder} ||
      bytes()[EI_CLASS] != std::byte{ELFCLASS64}) {
    return;
  }
  // elf_memory() would need the mapping to be writable, and all of that counts
  // against a limit on memory.
  elf_ = ::elf_begin(file_.get(), ELF_C_READ_MMAP, nullptr);
  if (::elf_kind(elf_) != ELF_K_ELF) return;

  std::size_t count = 0;
  ::elf_getphdrnum(elf_, &count);
  for (std::size_t i = 0; i < std::min(count, kMaxHeaders); ++i) {
    GElf_Phdr header;
    if (::gelf_getphdr(elf_, static_cast<int>(i), &header) != nullptr) {
      segments_.push_back(header);
    }
  }

  std::size_t names = 0;
  ::elf_getshdrstrndx(elf_, &names);
  for (std::size_t i = 0; i < kMaxHeaders; ++i) {
    GElf_Shdr header;
    if (::gelf_getshdr(::elf_getscn(elf_, i), &header) == nullptr) break;
    const char* name = ::elf_strptr(elf_, names, header.sh_name);
    sections_.push_back(
        {header, name == nullptr ? "" : std::string(name, ::strnlen(name, 64)),
         slice(header.sh_offset,
               header.sh_type == SHT_NOBITS ? 0 : header.sh_size)});
  }

  const void* id = nullptr;
  const ssize_t size = ::dwelf_elf_gnu_build_id(elf_, &id);
  if (size > 0 && size <= kMaxBuildIdBytes) {
    build_id_ = to_hex(
        {static_cast<const std::byte*>(id), static_cast<std::size_t>(size)});
  }
}

ElfFile::~ElfFile() { ::elf_end(elf_); }

std::span<const std::byte> ElfFile::slice(std::uint64_t offset,
                                          std::uint64_t size) const {
  if (offset > bytes().size()) return {};
  return bytes().subspan(offset, std::min(size, bytes().size() - offset));
}

const ElfFile::Section* ElfFile::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() || found->bytes.empty() ? nullptr : &*found;
}

const GElf_Phdr* ElfFile::segment(Elf64_Word type) const {
  const auto found = std::ranges::find(segments_, type, &GElf_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

std::optional<Address> ElfFile::address_of_code(std::uint64_t offset) const {
  for (const GElf_Phdr& segment : segments_) {
    // Mappings begin on a page, and so may begin before their segment.
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        offset >= arch::page_start(segment.p_offset) &&
        offset < segment.p_offset + segment.p_filesz) {
      return segment.p_vaddr + (offset - segment.p_offset);
    }
  }
  return std::nullopt;
}

std::span<const std::byte> ElfFile::bytes_at(Address address) const {
  for (const GElf_Phdr& segment : segments_) {
    const Address into = address - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && into < segment.p_filesz) {
      return slice(segment.p_offset + into, segment.p_filesz - into);
    }
  }
  return {};
}

bool ElfFile::copy(std::span<const std::byte> from,
                   std::span<std::byte> into) const {
  return from.size() >= into.size() && !from.empty() &&
         ::pread(file_.get(), into.data(), into.size(),
                 from.data() - bytes().data()) == std::ssize(into);
}

}  // namespace gpuprof::symbols
