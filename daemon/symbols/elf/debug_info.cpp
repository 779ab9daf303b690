#include "daemon/symbols/elf/debug_info.h"

#include <dwarf.h>

#include <algorithm>

#include "lib/os/proc/process.h"

namespace gpuprof::symbols {
namespace {

constexpr int kMaxNesting = 128;
constexpr std::size_t kMaxRanges = 4 << 20;
constexpr std::uint64_t kMaxUnpackedBytes = std::uint64_t{1} << 30;

// libdw unpacks compressed sections whole, at whatever size they claim.
bool fits_in_memory(const ElfFile& file) {
  std::uint64_t total = 0;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.name.starts_with(".zdebug")) return false;  // An obsolete kind.
    if ((section.header.sh_flags & SHF_COMPRESSED) != 0 &&
        section.bytes.size() >= sizeof(Elf64_Chdr)) {
      total += std::min(load<Elf64_Chdr>(section.bytes.data()).ch_size,
                        kMaxUnpackedBytes);
    }
  }
  return total < kMaxUnpackedBytes;
}

Dwarf* open_dwarf(const ElfFile& file) {
  return fits_in_memory(file)
             ? ::dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr)
             : nullptr;
}

std::string text(const char* string) { return string == nullptr ? "" : string; }

std::string function_name(Dwarf_Die& die) {
  for (const unsigned name :
       {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    if (const char* found = ::dwarf_formstring(
            ::dwarf_attr_integrate(&die, name, &attribute))) {
      return found;
    }
  }
  return {};
}

Dwarf_Word number(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  ::dwarf_formudata(::dwarf_attr(&die, name, &attribute), &value);
  return value;
}

std::optional<Dwarf_Die> scope_within(Dwarf_Die& parent, Address address) {
  Dwarf_Die child;
  for (int end = ::dwarf_child(&parent, &child); end == 0;
       end = ::dwarf_siblingof(&child, &child)) {
    const int tag = ::dwarf_tag(&child);
    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        ::dwarf_haspc(&child, address) > 0) {
      return child;
    }
  }
  return std::nullopt;
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file, const ElfFile* shared) {
  if (file.section(".gnu_debugaltlink") != nullptr) {
    // Give up without the shared file, or libdw would open whatever path this
    // section names.
    if (shared != nullptr) shared_.reset(open_dwarf(*shared));
    if (!shared_) return;
  }
  dwarf_.reset(open_dwarf(file));
  if (!dwarf_) return;
  if (shared_) ::dwarf_setalt(dwarf_.get(), shared_.get());

  // clang writes no .debug_aranges, so ask each unit.
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  while (::dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &die,
                           nullptr) == 0) {
    if (die.addr != nullptr) add_ranges(die, units_);
  }
  std::ranges::sort(units_, {}, &Range::start);
}

void DebugInfo::add_ranges(Dwarf_Die& die, Ranges& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (std::ptrdiff_t at = 0;
       ranges.size() < kMaxRanges &&
       (at = ::dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    // The linker leaves discarded functions at zero or one.
    if (start > 1 && start < end) ranges.push_back({start, end, die});
  }
}

void DebugInfo::add_functions(Dwarf_Die& parent, int depth, Ranges& ranges) {
  if (depth > kMaxNesting) return;
  Dwarf_Die child;
  for (int end = ::dwarf_child(&parent, &child); end == 0;
       end = ::dwarf_siblingof(&child, &child)) {
    switch (::dwarf_tag(&child)) {
      case DW_TAG_subprogram:
        add_ranges(child, ranges);
        [[fallthrough]];  // Lambdas and local classes lie within.
      case DW_TAG_namespace:
      case DW_TAG_module:
      case DW_TAG_class_type:
      case DW_TAG_structure_type:
      case DW_TAG_lexical_block:
        add_functions(child, depth + 1, ranges);
        break;
      default:
        break;
    }
  }
}

const DebugInfo::Ranges& DebugInfo::functions_of(Dwarf_Die& unit) {
  const auto [entry, added] = functions_.try_emplace(::dwarf_dieoffset(&unit));
  if (added) {
    add_functions(unit, 0, entry->second);
    std::ranges::sort(entry->second, {}, &Range::start);
  }
  return entry->second;
}

std::vector<Location> DebugInfo::locate(Address address) {
  const Range* unit_range = os::find_range(units_, address);
  if (unit_range == nullptr) return {};
  Dwarf_Die unit = unit_range->die;

  std::vector<Location> locations(1);
  if (const Range* function = os::find_range(functions_of(unit), address)) {
    std::optional<Dwarf_Die> scope = function->die;
    locations.back().function = function_name(*scope);
    Dwarf_Files* files = nullptr;
    ::dwarf_getsrcfiles(&unit, &files, nullptr);
    for (int depth = 0;
         depth < kMaxNesting && (scope = scope_within(*scope, address));
         ++depth) {
      if (::dwarf_tag(&*scope) != DW_TAG_inlined_subroutine) continue;
      // An inlined call tells the line of its caller.
      locations.back().file = text(::dwarf_filesrc(
          files, number(*scope, DW_AT_call_file), nullptr, nullptr));
      locations.back().line = static_cast<int>(number(*scope, DW_AT_call_line));
      locations.push_back(
          {.function = function_name(*scope), .file = {}, .inlined = true});
    }
  }
  if (Dwarf_Line* line = ::dwarf_getsrc_die(&unit, address)) {
    locations.back().file = text(::dwarf_linesrc(line, nullptr, nullptr));
    ::dwarf_lineno(line, &locations.back().line);
  }
  return locations;
}

}  // namespace gpuprof::symbols
