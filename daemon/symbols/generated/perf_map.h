// The names that JIT compilers give their code, in lines of "START SIZE NAME".
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "lib/base/bytes.h"

namespace gpuprof::symbols {

// The text is a target's, and untrusted.
class PerfMap {
 public:
  static constexpr std::size_t kMaxNameBytes = 1024;
  static constexpr std::size_t kMaxBytes = 16 << 20;

  // Takes the file's next bytes. Lines that make no sense are skipped. A later
  // entry replaces those that it overlaps, since their memory was reused.
  void append(std::string_view bytes);

  // Empty if no entry covers it. The view lasts until the next append().
  std::string_view name_at(Address address) const;

 private:
  struct Entry {
    Address end = 0;
    std::string name;
  };

  void add_line(std::string_view line);

  std::map<Address, Entry> entries_;  // By start.
  std::size_t bytes_ = 0;
  std::string line_;  // The start of one whose end has not come yet.
};

}  // namespace gpuprof::symbols
