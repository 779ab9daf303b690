// The sampled blocks that are still allocated. Every free asks here, on any
// thread, so nothing takes a lock. A table that is full refuses a block, which
// then goes unsampled.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "lib/arch/cpu.h"
#include "lib/base/bytes.h"

namespace gpuprof::agent::host {

// All zeros is empty, so that it takes no memory outside a window.
class alignas(arch::kMinPageSize) BlockTable {
 public:
  // All that most frees cost.
  bool may_hold(Address block) const {
    return counts_[bucket_of(block)].load(std::memory_order_relaxed) != 0;
  }

  bool holds(Address block) const {
    return std::ranges::any_of(buckets_[bucket_of(block)],
                               [block](Address held) { return held == block; });
  }

  bool insert(Address block) {
    const std::size_t bucket = bucket_of(block);
    for (std::atomic<Address>& slot : buckets_[bucket]) {
      if (Address empty = 0; slot.compare_exchange_strong(empty, block)) {
        ++counts_[bucket];
        return true;
      }
    }
    return false;
  }

  bool erase(Address block) {
    const std::size_t bucket = bucket_of(block);
    for (std::atomic<Address>& slot : buckets_[bucket]) {
      if (Address held = block; slot.compare_exchange_strong(held, 0)) {
        --counts_[bucket];
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr int kBucketBits = 16;

  static std::size_t bucket_of(Address block) {
    return static_cast<std::uint32_t>(block) * 0x9E3779B1U >>
           (32 - kBucketBits);
  }

  std::array<std::atomic<std::uint8_t>, 1 << kBucketBits> counts_ = {};
  std::array<std::array<std::atomic<Address>, 4>, 1 << kBucketBits> buckets_ =
      {};
};

// Mappings are released by range, so they are searched one by one. That is
// cheap beside munmap() itself.
class alignas(arch::kMinPageSize) MappingTable {
 public:
  bool insert(Address start, std::size_t size) {
    for (std::size_t i = 0; i < mappings_.size(); ++i) {
      Mapping& mapping = mappings_[i];
      Address empty = 0;
      if (mapping.start != 0 ||
          !mapping.start.compare_exchange_strong(empty, start)) {
        continue;
      }
      mapping.end = start + size;
      for (std::size_t used = used_;
           used <= i && !used_.compare_exchange_weak(used, i + 1);) {
      }
      return true;
    }
    return false;
  }

  // Calls `erased(start)` for each that overlaps the range.
  template <typename Erased>
  void erase(Address start, std::size_t size, Erased erased) {
    for (std::size_t i = 0, used = used_; i < used; ++i) {
      Mapping& mapping = mappings_[i];
      const Address first = mapping.start;
      if (first == 0 || first >= start + size || mapping.end <= start ||
          mapping.end.exchange(0) == 0) {
        continue;
      }
      mapping.start = 0;
      erased(first);
    }
  }

 private:
  struct Mapping {
    std::atomic<Address> start = 0;
    std::atomic<Address> end = 0;
  };

  std::array<Mapping, 16 << 10> mappings_ = {};
  std::atomic<std::size_t> used_ = 0;  // None beyond this has ever been.
};

}  // namespace gpuprof::agent::host
