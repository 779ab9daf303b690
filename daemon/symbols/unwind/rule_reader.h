// Reads StepRules with libdw, where return addresses are in a link register.
// libunwind before 1.7 gives up at an entry that signs one, and on aarch64 it
// guesses where an entry fails.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <unordered_map>

#include "daemon/symbols/elf/elf_file.h"
#include "daemon/symbols/unwind/step_rule.h"

namespace gpuprof::symbols {

// It belongs to one thread, and must not outlive the files that it was given.
class RuleReader {
 public:
  struct Entry {
    bool is_root = false;
    // Empty for the root, and if no StepRule can say it.
    std::optional<StepRule> rule = {};
  };

  // `address` is the file's own.
  Entry read(const ElfFile& file, Address address);

 private:
  using Table = std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)>;

  std::unordered_map<const ElfFile*, Table> tables_;
};

}  // namespace gpuprof::symbols
