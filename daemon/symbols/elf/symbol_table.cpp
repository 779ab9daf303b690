#include "daemon/symbols/elf/symbol_table.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "daemon/symbols/elf/demangle.h"

namespace gpuprof::symbols {
namespace {

constexpr std::size_t kMaxSymbols = 8 << 20;
constexpr std::size_t kUsualNameBytes = 512;

const ElfFile::Section* find_table(const ElfFile& file) {
  for (const Elf64_Word type : {SHT_SYMTAB, SHT_DYNSYM}) {
    for (const ElfFile::Section& section : file.sections()) {
      if (section.header.sh_type == type && !section.bytes.empty() &&
          section.header.sh_link < file.sections().size()) {
        return &section;
      }
    }
  }
  return nullptr;
}

}  // namespace

SymbolTable::SymbolTable(const ElfFile& file) : file_(file) {
  const ElfFile::Section* table = find_table(file);
  if (table == nullptr) return;
  table_ = table->bytes;
  names_ = file.sections()[table->header.sh_link].bytes;

  const std::size_t count =
      std::min(table_.size() / sizeof(Elf64_Sym), kMaxSymbols);
  symbols_.reserve(count);
  std::vector<Elf64_Sym> block;
  for (std::size_t first = 0; first < count; first += block.size()) {
    block.resize(std::min<std::size_t>(count - first, 4096));
    if (!file.copy(table_.subspan(first * sizeof(Elf64_Sym)),
                   std::as_writable_bytes(std::span(block)))) {
      break;
    }
    add_functions(first, block);
  }
  sort_by_address();
}

// std::sort alone takes 25 ms for PyTorch's 400,000. Functions are spread
// evenly enough that most buckets get only a few.
void SymbolTable::sort_by_address() {
  if (symbols_.empty()) return;
  const auto [lowest, highest] =
      std::ranges::minmax(symbols_, {}, &Symbol::start);
  const Address first = lowest.start;
  const auto shift = std::min<Address>(
      std::bit_width((highest.start - first) / symbols_.size()) + 2, 63);
  const auto bucket_of = [&](const Symbol& symbol) {
    return (symbol.start - first) >> shift;
  };
  std::vector<std::uint32_t> ends(bucket_of(highest) + 1);
  for (const Symbol& symbol : symbols_) ++ends[bucket_of(symbol)];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  std::vector<Symbol> sorted(symbols_.size());
  for (const Symbol& symbol : symbols_) {
    sorted[ends[bucket_of(symbol)]++] = symbol;
  }
  std::uint32_t begin = 0;
  for (const std::uint32_t end : ends) {
    std::ranges::sort(std::span(sorted).subspan(begin, end - begin), {},
                      &Symbol::start);
    begin = end;
  }
  symbols_ = std::move(sorted);
}

void SymbolTable::add_functions(std::size_t first,
                                std::span<const Elf64_Sym> symbols) {
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const Elf64_Sym& symbol = symbols[i];
    const unsigned type = ELF64_ST_TYPE(symbol.st_info);
    if ((type == STT_FUNC || type == STT_GNU_IFUNC) &&
        symbol.st_shndx != SHN_UNDEF && symbol.st_size > 0) {
      symbols_.push_back({symbol.st_value,
                          static_cast<std::uint32_t>(symbol.st_size),
                          static_cast<std::uint32_t>(first + i)});
    }
  }
}

std::string SymbolTable::name_of(const Elf64_Sym& symbol) const {
  if (symbol.st_name >= names_.size()) return {};
  const auto rest = names_.subspan(symbol.st_name);
  std::string name;
  for (const std::size_t size : {kUsualNameBytes, kMaxNameBytes}) {
    name.resize(std::min(rest.size(), size));
    if (!file_.copy(rest, std::as_writable_bytes(std::span(name)))) return {};
    // What follows an '@' is the symbol's version.
    const std::size_t end = name.find_first_of(std::string_view("@\0", 2));
    if (end != name.npos) return name.substr(0, end);
  }
  return name;
}

std::optional<Address> SymbolTable::start_of(Address address) const {
  const auto after =
      std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  if (after == symbols_.begin() ||
      address - after[-1].start >= after[-1].size) {
    return std::nullopt;
  }
  return after[-1].start;
}

std::string SymbolTable::name_at(Address address) const {
  constexpr int kMaxAliases = 16;
  auto symbol = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  if (symbol == symbols_.begin()) return {};

  // Of the aliases, the one that a programmer would write: public and plain.
  std::string best;
  std::tuple<bool, std::size_t, std::size_t> best_rank;
  const Address start = symbol[-1].start;
  for (int i = 0; i < kMaxAliases && symbol != symbols_.begin() &&
                  (--symbol)->start == start;
       ++i) {
    Elf64_Sym entry;
    if (address - start >= symbol->size ||
        !file_.copy(table_.subspan(symbol->index * sizeof entry),
                    bytes_of(entry))) {
      continue;
    }
    std::string name = name_of(entry);
    const std::tuple rank(ELF64_ST_BIND(entry.st_info) == STB_LOCAL,
                          name.find_first_not_of('_'), name.size());
    if (best.empty() || (!name.empty() && rank < best_rank)) {
      best = std::move(name);
      best_rank = rank;
    }
  }
  return best;
}

}  // namespace gpuprof::symbols
