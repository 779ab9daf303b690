// Chooses allocations by bytes. Each stream of bytes has sample points at
// random gaps around an interval, and a block stands for one interval for each
// point within it. That is an unbiased estimate whatever the interval, so the
// interval can follow the job's pace and hold the cost constant.
//
// The inline functions run in every allocation and free of the job. They use no
// thread-local variable: those of a loaded library cost a call.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "agent/host/block_table.h"
#include "lib/os/clock.h"

namespace gpuprof::agent::host {

// Each has its own interval, so that large temporaries do not drown a leak of
// small objects.
enum Stream : std::uint8_t { kPythonObjects, kSmallBlocks, kLargeBlocks };
inline constexpr std::size_t kStreams = 3;
inline constexpr std::size_t kMinLargeBlock = 32 << 10;

// Threads may share one. They then lose some of each other's bytes, no more.
struct Countdown {
  std::atomic<std::int64_t> left = 0;      // Until the next sample point.
  std::atomic<std::int64_t> interval = 0;  // That `left` was drawn with.

  // Takes the bytes and returns true, unless they reach the next point.
  bool passes(std::size_t size) {
    const std::int64_t rest =
        left.load(std::memory_order_relaxed) - static_cast<std::int64_t>(size);
    if (rest < 0) [[unlikely]] {
      return false;
    }
    left.store(rest, std::memory_order_relaxed);
    return true;
  }
};

struct alignas(64) Countdowns : std::array<Countdown, kStreams> {};

inline constinit std::array<Countdowns, 256> all_countdowns = {};
inline constinit BlockTable sampled_blocks;

// Threads' stacks are a guard more than a power of two apart, and glibc makes
// that as large as a page can be.
inline Countdown& countdown_of_thread(Stream stream) {
  const auto thread = reinterpret_cast<Address>(__builtin_thread_pointer());
  return all_countdowns[thread / arch::kMaxPageSize % all_countdowns.size()]
                       [stream];
}

// For a block that the fast path could not rule out. Returns the bytes that it
// stands for, or zero if it is not sampled after all.
std::uint64_t weigh(Stream stream, Countdown& countdown, std::size_t size);
std::uint64_t weigh(Stream if_small, std::size_t size);

// These keep errno, and accept a weight of zero and a failed allocation.
void add_block(void* block, std::size_t size, std::uint64_t weight) noexcept;
void add_mapping(void* start, std::size_t size, std::uint64_t weight) noexcept;

// Call these before the memory is released. Otherwise another thread could be
// given the address, and record its allocation first.
void remove_block(void* block) noexcept;
bool remove_mappings(void* start,
                     std::size_t size) noexcept;  // Were there any?

inline bool may_be_sampled(void* block) {
  return sampled_blocks.may_hold(reinterpret_cast<Address>(block));
}

// The rest is for the agent's thread.
void start_sampling();
// Allows more samples for the time that has passed. While it is not called, the
// intervals only grow, so a journal that is not drained does not overflow.
void adjust_intervals(Nanos elapsed);
// The blocks of the size of a C++ object that were sampled since the last call.
std::vector<Address> take_new_objects();
void stop_sampling();  // Also in a forked child.

}  // namespace gpuprof::agent::host
