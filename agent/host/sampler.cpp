#include "agent/host/sampler.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "agent/journal/journal.h"
#include "agent/process/agent_code.h"

namespace gpuprof::agent::host {
namespace {

constexpr std::int64_t kMinInterval = 4 << 10;
constexpr std::int64_t kMaxInterval = 1 << 30;
// Of each stream. A sample and its free take about two microseconds.
constexpr std::int64_t kSamplesPerSecond = 1000;
constexpr std::int64_t kMaxCredit = 128;
constexpr std::int64_t kCreditAfterDoubling = 16;
// With each so many live samples of any stream, the least interval doubles. So
// the table is never more than a quarter full.
constexpr std::int64_t kLiveSamplesPerDoubling = 3072;
constexpr std::size_t kMinObjectBytes = 128;
constexpr std::size_t kMaxObjectBytes = 4096;

// A token bucket: the interval doubles when the credit is spent, and halves
// while it is full.
struct Pace {
  std::atomic<std::int64_t> interval = kMinInterval;
  std::atomic<std::int64_t> credit = 0;
};

std::atomic<bool> is_sampling = false;
constinit std::array<Pace, kStreams> paces;
std::atomic<std::int64_t> live_samples = 0;
constinit MappingTable sampled_mappings;

constinit std::array<std::atomic<Address>, 512> new_objects = {};
std::atomic<std::size_t> new_object_count = 0;

// SplitMix64.
std::int64_t random_below(std::int64_t bound) {
  static constinit std::atomic<std::uint64_t> state = 0;
  std::uint64_t bits =
      state.fetch_add(0x9E3779B97F4A7C15U, std::memory_order_relaxed);
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
  return static_cast<std::int64_t>((bits ^ bits >> 31) % bound);
}

void restart_countdowns(std::size_t stream) {
  const std::int64_t interval = paces[stream].interval;
  for (Countdowns& countdowns : all_countdowns) {
    countdowns[stream].interval = interval;
    countdowns[stream].left = random_below(interval);
  }
}

void spend_credit(Pace& pace) {
  if (pace.credit-- > 0) return;
  pace.credit = kCreditAfterDoubling;
  pace.interval = std::min(2 * pace.interval, kMaxInterval);
}

void record(EventType::Kind kind, Address block, std::uint64_t weight = 0) {
  const int error = errno;
  live_samples += kind == EventType::kSampledAllocation ? 1 : -1;
  journal::add_host_memory(kind, block, weight);
  errno = error;
}

// Leaves it empty. Large pages at its ends hold other variables too.
template <typename Table>
void release_pages(Table& table) {
  static_assert(sizeof table > 2 * arch::kMaxPageSize);
  auto* bytes = reinterpret_cast<std::byte*>(&table);
  const auto start = reinterpret_cast<Address>(bytes);
  const std::size_t first = arch::page_end(start) - start;
  const std::size_t last = arch::page_start(start + sizeof table) - start;
  std::memset(bytes, 0, first);
  ::madvise(bytes + first, last - first, MADV_DONTNEED);
  std::memset(bytes + last, 0, sizeof table - last);
}

}  // namespace

std::uint64_t weigh(Stream stream, Countdown& countdown, std::size_t size) {
  if (!is_sampling.load(std::memory_order_relaxed)) {
    // The job may have copied a hook's address, and so may call it for ever.
    countdown.left = kMaxInterval;
    return 0;
  }
  Pace& pace = paces[stream];
  const std::int64_t drawn_with = std::max<std::int64_t>(countdown.interval, 1);
  std::uint64_t weight = size;
  // No gap is as long as this, so such a block is certain, and exact.
  if (size < static_cast<std::uint64_t>(drawn_with + drawn_with / 2)) {
    const std::int64_t interval = pace.interval;
    std::int64_t left = countdown.left - static_cast<std::int64_t>(size);
    for (weight = 0; left < 0; left += interval / 2 + random_below(interval)) {
      weight += weight == 0 ? drawn_with : interval;
    }
    countdown.interval = interval;
    countdown.left = left;
  } else if (const std::int64_t interval = pace.interval;
             interval != drawn_with) {
    countdown.interval = interval;
    countdown.left = random_below(interval);
  }
  if (weight == 0 || in_agent_code) return 0;
  spend_credit(pace);
  return weight;
}

std::uint64_t weigh(Stream if_small, std::size_t size) {
  const Stream stream = size < kMinLargeBlock ? if_small : kLargeBlocks;
  Countdown& countdown = countdown_of_thread(stream);
  return size < kMaxInterval && countdown.passes(size)
             ? 0
             : weigh(stream, countdown, size);
}

void add_block(void* block, std::size_t size, std::uint64_t weight) noexcept {
  if (block == nullptr || weight == 0) return;
  const auto address = reinterpret_cast<Address>(block);
  remove_block(block);  // It may have been freed by a way that is not hooked.
  if (!sampled_blocks.insert(address)) return;
  record(EventType::kSampledAllocation, address, weight);
  if (size >= kMinObjectBytes && size <= kMaxObjectBytes) {
    new_objects[new_object_count++ % new_objects.size()] = address;
  }
}

void remove_block(void* block) noexcept {
  const auto address = reinterpret_cast<Address>(block);
  if (address != 0 && sampled_blocks.holds(address) && !in_agent_code &&
      sampled_blocks.erase(address)) {
    record(EventType::kSampledFree, address);
  }
}

void add_mapping(void* start, std::size_t size, std::uint64_t weight) noexcept {
  const auto address = reinterpret_cast<Address>(start);
  if (start != MAP_FAILED && weight != 0 &&
      sampled_mappings.insert(address, size)) {
    record(EventType::kSampledAllocation, address, weight);
  }
}

bool remove_mappings(void* start, std::size_t size) noexcept {
  if (!is_sampling.load(std::memory_order_relaxed) || in_agent_code) {
    return false;
  }
  bool found = false;
  sampled_mappings.erase(reinterpret_cast<Address>(start), size,
                         [&found](Address mapping) {
                           record(EventType::kSampledFree, mapping);
                           found = true;
                         });
  return found;
}

void start_sampling() {
  // Touch the table now, or it would look like growth of the job's own.
  std::memset(static_cast<void*>(&sampled_blocks), 0, sizeof sampled_blocks);
  release_pages(sampled_mappings);
  live_samples = 0;
  new_object_count = 0;
  is_sampling = true;
  for (std::size_t stream = 0; stream < kStreams; ++stream) {
    paces[stream].interval = kMinInterval;
    paces[stream].credit = kMaxCredit;
    restart_countdowns(stream);
  }
}

void adjust_intervals(Nanos elapsed) {
  constexpr std::int64_t kMaxDoublings = 18;
  static_assert(kMinInterval << kMaxDoublings == kMaxInterval);
  const std::int64_t least =
      kMinInterval << std::clamp<std::int64_t>(
          live_samples / kLiveSamplesPerDoubling, 0, kMaxDoublings);
  for (std::size_t stream = 0; stream < kStreams; ++stream) {
    Pace& pace = paces[stream];
    const std::int64_t credit =
        pace.credit + std::min(elapsed, kSecond) * kSamplesPerSecond / kSecond;
    pace.credit = std::min(credit, kMaxCredit);
    const std::int64_t before = pace.interval;
    const std::int64_t after =
        std::max(least, credit > kMaxCredit ? before / 2 : before);
    if (after == before) continue;
    pace.interval = after;
    // A thread that allocates little would take long to end a long gap.
    restart_countdowns(stream);
  }
}

std::vector<Address> take_new_objects() {
  const std::size_t count =
      std::min(new_object_count.exchange(0), new_objects.size());
  return {new_objects.begin(), new_objects.begin() + count};
}

void stop_sampling() {
  if (!is_sampling.exchange(false)) return;
  release_pages(sampled_blocks);
  release_pages(sampled_mappings);
}

}  // namespace gpuprof::agent::host
