#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "daemon/symbols/elf/debug_files.h"
#include "daemon/symbols/elf/debug_info.h"
#include "daemon/symbols/elf/symbol_table.h"
#include "lib/arch/cpu.h"
#include "lib/arch/instructions.h"

namespace gpuprof::symbols {

// A file of executable code, which any number of processes may have mapped. It
// is read on first use, and from then on belongs to the thread that used it.
// Addresses are the file's own.
class Module {
 public:
  // The sorted index of .eh_frame: pairs of 32-bit offsets from `header`.
  struct UnwindIndex {
    Address header = 0;
    Address table = 0;
    std::size_t count = 0;
  };

  // `file` may be closed, if the code's file could not be had. `source` may be
  // null.
  Module(std::string path, os::Fd file,
         std::shared_ptr<const DebugSource> source)
      : path_(std::move(path)),
        file_(std::move(file)),
        source_(std::move(source)) {}

  const std::string& path() const { return path_; }
  // These two are for handing it to another process instead of reading it.
  const os::Fd& unread_file() const { return file_; }
  const DebugSource* debug_source() const { return source_.get(); }

  const ElfFile& elf();
  std::optional<UnwindIndex> unwind_index();

  // The function at `address`, then each one inlined into it. Never empty.
  std::vector<Location> locate(Address address, bool with_dwarf = true);

  // The call instruction that returns to `address`, if there is one.
  std::optional<arch::Call> call_before(Address address);

  std::optional<Address> symbol_start(Address address);

  struct Import {
    std::optional<Address> definition;  // If this module has one itself.
  };
  // What the PLT entry at `address` stands for, if there is one.
  std::optional<Import> import_at(Address address);

 private:
  // The separate debug file if there is one, else the module's own.
  const ElfFile& symbol_file();
  void load_symbols();
  void load_dwarf();
  std::optional<std::size_t> symbol_of_slot(Address slot);

  std::string path_;
  os::Fd file_;
  std::shared_ptr<const DebugSource> source_;
  std::optional<ElfFile> elf_;
  std::unique_ptr<ElfFile> debug_file_;
  std::unique_ptr<ElfFile> shared_debug_file_;
  std::optional<SymbolTable> symbols_;
  std::optional<DebugInfo> debug_info_;
  std::unordered_map<Address, std::optional<arch::Call>> calls_;
  std::optional<std::unordered_map<Address, std::size_t>> data_slots_;
};

// Where a process has executable code.
struct CodeRange {
  Address start = 0;
  Address end = 0;
  std::uint64_t file_offset = 0;
  std::shared_ptr<Module> module;  // Null for generated code.
  bool is_interpreter = false;

  Address offset_of(Address pc) const { return pc - start + file_offset; }
  // What to subtract from an address here to get the module's own.
  std::optional<Address> bias() const;

  bool operator==(const CodeRange&) const = default;
};

using CodeMap = std::vector<CodeRange>;  // By address.

}  // namespace gpuprof::symbols
