#include "daemon/symbols/remote/symbol_cache.h"

#include <algorithm>

namespace gpuprof::symbols {

void SymbolCache::forget(Files::iterator file) {
  bytes_ -= file->second.bytes;
  files_.erase(file);
}

std::optional<Symbol> SymbolCache::find(const File& file, Address offset,
                                        Nanos time) {
  const std::lock_guard lock(mutex_);
  const auto names = files_.find(file);
  if (names == files_.end()) return std::nullopt;
  if (time - names->second.since > kLifetime) {
    forget(names);
    return std::nullopt;
  }
  const auto found = names->second.by_offset.find(offset);
  if (found == names->second.by_offset.end()) return std::nullopt;
  return found->second;
}

void SymbolCache::add(const File& file, Address offset, const Symbol& symbol,
                      Nanos time) {
  constexpr std::size_t kEntryOverhead = 64;
  if (std::ranges::count(symbol.locations, "", &Location::function) > 0) return;
  const std::lock_guard lock(mutex_);
  Names& names = files_.try_emplace(file, Names{time}).first->second;
  if (!names.by_offset.try_emplace(offset, symbol).second) return;
  const std::size_t bytes = kEntryOverhead + symbol.bytes();
  names.bytes += bytes;
  bytes_ += bytes;
  while (bytes_ > max_bytes_) {
    forget(std::ranges::min_element(
        files_, {}, [](const auto& entry) { return entry.second.since; }));
  }
}

}  // namespace gpuprof::symbols
