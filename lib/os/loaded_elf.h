#pragma once

#include <string_view>
#include <vector>

#include "lib/os/memory.h"

namespace gpuprof::os {

// An ELF object as the loader left it in a process. Reading memory rather than
// the file works across namespaces, and after the file is replaced or deleted.
// It keeps a reference to `memory`, and may be used on that object's thread.
class LoadedElf {
 public:
  struct Segment {
    Address start;
    Address end;
  };

  // Empty unless a 64-bit ELF header lies at `base`.
  static std::optional<LoadedElf> read(Memory& memory, Address base);

  // The address of a symbol that this object defines and exports.
  std::optional<Address> find_export(std::string_view name) const;

  const std::vector<Segment>& writable_segments() const { return writable_; }
  const std::vector<Segment>& executable_segments() const {
    return executable_;
  }

 private:
  explicit LoadedElf(Memory& memory) : memory_(&memory) {}

  void read_dynamic(Segment dynamic, Address base);
  std::optional<Address> symbol_if_named(std::uint32_t index,
                                         std::string_view name) const;
  std::optional<Address> find_by_gnu_hash(std::string_view name) const;
  std::optional<Address> find_by_sysv_hash(std::string_view name) const;

  Memory* memory_;
  Address bias_ = 0;
  Address symbols_ = 0;
  Address strings_ = 0;
  Address gnu_hash_ = 0;
  Address sysv_hash_ = 0;
  std::vector<Segment> writable_;
  std::vector<Segment> executable_;
};

}  // namespace gpuprof::os
