#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/symbols/elf/elf_file.h"

namespace gpuprof::symbols {

// A function, and where in its source the address lies.
struct Location {
  std::string function;  // Empty if unknown.
  std::string file;
  int line = 0;
  bool inlined = false;
};

// The DWARF of one file. It belongs to its Module's thread.
class DebugInfo {
 public:
  // `shared` holds what dwz moved out of `file`, if anything. Both must outlive
  // this object.
  DebugInfo(const ElfFile& file, const ElfFile* shared);

  // The function at `address`, then each one inlined into it. Names are
  // mangled.
  std::vector<Location> locate(Address address);

 private:
  struct Range {
    Address start;
    Address end;
    Dwarf_Die die;
  };
  using Ranges = std::vector<Range>;
  using Handle = std::unique_ptr<Dwarf, decltype(&::dwarf_end)>;

  static void add_ranges(Dwarf_Die& die, Ranges& ranges);
  static void add_functions(Dwarf_Die& parent, int depth, Ranges& ranges);
  const Ranges& functions_of(Dwarf_Die& unit);

  Handle shared_{nullptr, ::dwarf_end};
  Handle dwarf_{nullptr, ::dwarf_end};
  Ranges units_;
  std::unordered_map<Dwarf_Off, Ranges> functions_;
};

}  // namespace gpuprof::symbols
