#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "daemon/symbols/symbolizer.h"

namespace gpuprof::symbols {

// The names that workers have found, kept from one capture to the next. Any
// thread may use it.
class SymbolCache {
 public:
  // Anyone can give a file any build id, and a worker may have been taken over.
  // So nothing is shared among callers, or among the users whose jobs they
  // read.
  struct File {
    uid_t caller = 0;
    uid_t owner = 0;
    std::string build_id;
    std::int64_t size = 0;  // Stripping leaves the build id as it is.

    auto operator<=>(const File&) const = default;
  };

  // After this long a file is read again, in case its debug file has come.
  static constexpr Nanos kLifetime = 600 * kSecond;

  explicit SymbolCache(std::size_t max_bytes = 8 << 20)
      : max_bytes_(max_bytes) {}

  std::optional<Symbol> find(const File& file, Address offset, Nanos time);
  // One that lacks a name is not kept. Over the bound, the oldest files go.
  void add(const File& file, Address offset, const Symbol& symbol, Nanos time);

 private:
  struct Names {
    Nanos since = 0;
    std::size_t bytes = 0;
    std::unordered_map<Address, Symbol> by_offset = {};
  };
  using Files = std::map<File, Names>;

  void forget(Files::iterator file);

  const std::size_t max_bytes_;
  std::mutex mutex_;
  Files files_;
  std::size_t bytes_ = 0;
};

}  // namespace gpuprof::symbols
