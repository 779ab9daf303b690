#include "lib/os/loaded_elf.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <string>

#include "lib/arch/cpu.h"

namespace gpuprof::os {
namespace {

constexpr std::size_t kMaxProgramHeaders = 128;
constexpr std::size_t kMaxDynamicEntries = 1024;
constexpr int kMaxChain = 1024;
constexpr Address kWord = sizeof(std::uint32_t);

}  // namespace

std::optional<LoadedElf> LoadedElf::read(Memory& memory, Address base) {
  const auto header = memory.value<Elf64_Ehdr>(base);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_phnum > kMaxProgramHeaders) {
    return std::nullopt;
  }
  std::vector<Elf64_Phdr> segments(header->e_phnum);
  if (!memory.read(base + header->e_phoff,
                   std::as_writable_bytes(std::span(segments)))) {
    return std::nullopt;
  }
  const auto first =
      std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
  if (first == segments.end()) return std::nullopt;

  LoadedElf elf(memory);
  elf.bias_ = base - arch::page_start(first->p_vaddr);
  for (const Elf64_Phdr& segment : segments) {
    const Address start = elf.bias_ + segment.p_vaddr;
    const Segment range{start, start + segment.p_memsz};
    if (segment.p_type == PT_DYNAMIC) elf.read_dynamic(range, base);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0) {
      elf.writable_.push_back(range);
    }
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
      elf.executable_.push_back(range);
    }
  }
  return elf;
}

void LoadedElf::read_dynamic(Segment dynamic, Address base) {
  std::vector<Elf64_Dyn> entries(std::min(
      (dynamic.end - dynamic.start) / sizeof(Elf64_Dyn), kMaxDynamicEntries));
  if (!memory_->read(dynamic.start,
                     std::as_writable_bytes(std::span(entries)))) {
    return;
  }
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag == DT_NULL) break;
    // glibc relocates these entries in place; musl does not.
    const Address value = entry.d_un.d_ptr;
    const Address address = value < base ? value + bias_ : value;
    if (entry.d_tag == DT_SYMTAB) symbols_ = address;
    if (entry.d_tag == DT_STRTAB) strings_ = address;
    if (entry.d_tag == DT_GNU_HASH) gnu_hash_ = address;
    if (entry.d_tag == DT_HASH) sysv_hash_ = address;
  }
}

std::optional<Address> LoadedElf::find_export(std::string_view name) const {
  if (gnu_hash_ != 0) return find_by_gnu_hash(name);
  if (sysv_hash_ != 0) return find_by_sysv_hash(name);
  return std::nullopt;
}

std::optional<Address> LoadedElf::symbol_if_named(std::uint32_t index,
                                                  std::string_view name) const {
  const auto symbol =
      memory_->value<Elf64_Sym>(symbols_ + index * sizeof(Elf64_Sym));
  if (!symbol || symbol->st_shndx == SHN_UNDEF) return std::nullopt;
  std::string stored(name.size() + 1, '\0');
  if (!memory_->read(strings_ + symbol->st_name,
                     std::as_writable_bytes(std::span(stored))) ||
      !stored.starts_with(name) || stored.back() != '\0') {
    return std::nullopt;
  }
  return bias_ + symbol->st_value;
}

std::optional<Address> LoadedElf::find_by_gnu_hash(
    std::string_view name) const {
  const auto header = memory_->value<std::array<std::uint32_t, 4>>(gnu_hash_);
  if (!header || header->front() == 0) return std::nullopt;
  const auto [bucket_count, first_hashed, bloom_words, bloom_shift] = *header;

  std::uint32_t hash = 5381;
  for (const char c : name) hash = hash * 33 + static_cast<unsigned char>(c);
  const Address buckets = gnu_hash_ + 4 * kWord + bloom_words * sizeof(Address);
  const Address chains = buckets + bucket_count * kWord;
  std::uint32_t index =
      memory_->value<std::uint32_t>(buckets + hash % bucket_count * kWord)
          .value_or(0);
  if (index == 0 || index < first_hashed) return std::nullopt;
  for (int step = 0; step < kMaxChain; ++step, ++index) {
    const auto link =
        memory_->value<std::uint32_t>(chains + (index - first_hashed) * kWord);
    if (!link) break;
    if ((*link | 1) == (hash | 1)) {
      if (const auto address = symbol_if_named(index, name)) return address;
    }
    if ((*link & 1) != 0) break;
  }
  return std::nullopt;
}

std::optional<Address> LoadedElf::find_by_sysv_hash(
    std::string_view name) const {
  const auto word = [&](Address index) {
    return memory_->value<std::uint32_t>(sysv_hash_ + index * kWord)
        .value_or(0);
  };
  const Address bucket_count = word(0);
  if (bucket_count == 0) return std::nullopt;

  std::uint32_t hash = 0;
  for (const char c : name) {
    hash = (hash << 4) + static_cast<unsigned char>(c);
    hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
  }
  std::uint32_t index = word(2 + hash % bucket_count);
  for (int step = 0; step < kMaxChain && index != STN_UNDEF; ++step) {
    if (const auto address = symbol_if_named(index, name)) return address;
    index = word(2 + bucket_count + index);
  }
  return std::nullopt;
}

}  // namespace gpuprof::os
