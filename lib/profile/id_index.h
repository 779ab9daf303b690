#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace gpuprof::profile {

// Finds items by their hash, where the items lie in the owner's own array. It
// holds only their ids, in one flat table. With std::unordered_map, a lookup in
// a large profile took several cache misses, and each key was stored twice.
class IdIndex {
 public:
  // The id with this hash for which `matches(id)` is true. If there is none,
  // `new_id` is entered and returned. The low bits of the hash must be good.
  template <typename Matches>
  std::uint32_t find_or_add(std::size_t hash, std::size_t new_id,
                            Matches matches) {
    if (2 * size_ >= slots_.size()) grow();
    const auto low = static_cast<std::uint32_t>(hash);
    Slot& slot = probe(low, matches);
    if (slot.id == kFree) {
      slot = {low, static_cast<std::uint32_t>(new_id)};
      ++size_;
    }
    return slot.id;
  }

 private:
  static constexpr std::uint32_t kFree =
      std::numeric_limits<std::uint32_t>::max();

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t id = kFree;
  };

  // The slot that matches, or else a free one.
  template <typename Matches>
  Slot& probe(std::uint32_t hash, Matches matches) {
    for (std::size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.id == kFree || (slot.hash == hash && matches(slot.id))) {
        return slot;
      }
    }
  }

  void grow() {
    const std::size_t size = slots_.empty() ? 16 : 2 * slots_.size();
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
      if (slot.id == kFree) continue;
      probe(slot.hash, [](std::uint32_t) { return false; }) = slot;
    }
  }

  std::vector<Slot> slots_;  // A power of two, and at most half are used.
  std::size_t size_ = 0;
};

}  // namespace gpuprof::profile
