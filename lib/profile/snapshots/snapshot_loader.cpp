#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/capture/pools.h"
#include "lib/profile/chunks/memory_loader.h"
#include "lib/profile/owners/old_blocks.h"
#include "lib/profile/snapshots/history.h"
#include "lib/profile/snapshots/snapshot.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile::snapshots {
namespace {

bool has_action(const Device& device, Entry::Action action) {
  return std::ranges::count(device.history, action, &Entry::action) > 0;
}

// With enabled="state", PyTorch keeps one entry, which is no history.
bool has_history(const Device& device) {
  return has_action(device, Entry::Action::kOutOfMemory) ||
         (device.history.size() > 1 &&
          (has_action(device, Entry::Action::kAllocate) ||
           has_action(device, Entry::Action::kRequestFree)));
}

class SnapshotLoader {
 public:
  SnapshotLoader(const std::string& name, const LoadOptions& options,
                 Profile& profile)
      : name_(name), options_(options), profile_(profile) {}

  void load(Snapshot snapshot);

 private:
  void add_capture(const Snapshot& snapshot);
  MemoryPool replay(std::uint32_t ordinal, const std::deque<Entry>& history,
                    const Beginning& beginning);

  const std::string& name_;
  const LoadOptions& options_;
  Profile& profile_;
  std::size_t process_ = profile_.processes.size();
  Nanos start_ = 0;  // Since 1970. Zero if the entries have no times.
  Nanos duration_ = 0;
};

void SnapshotLoader::add_capture(const Snapshot& snapshot) {
  for (const auto& [ordinal, device] : snapshot) {
    if (!has_history(device)) continue;
    for (const Entry& entry : device.history) {
      if (entry.realtime > 0 && (start_ == 0 || entry.realtime < start_)) {
        start_ = entry.realtime;
      }
    }
  }
  if (profile_.start_realtime == 0) profile_.start_realtime = start_;
  Process& process = profile_.processes.emplace_back();
  process.snapshot_file = valid_utf8(base_name(name_));
  process.command = {process.snapshot_file};
  process.cuda = process.pytorch = true;
  process.capture = profile_.captures.size();
  profile_.captures.push_back(
      {.start_realtime = start_, .has_allocations = true});
  ++profile_.snapshots;
}

// As the events that an agent would have sent.
MemoryPool SnapshotLoader::replay(std::uint32_t ordinal,
                                  const std::deque<Entry>& history,
                                  const Beginning& beginning) {
  using Action = Entry::Action;
  using Type = v1::EventType;
  MemoryLoader loader(options_);
  MemoryLoader::Pool& pool = loader.pool(
      process_, std::string(capture::kCudaPool), ordinal, profile_.stacks);
  Nanos time = 0;
  const auto play = [&](Type::Kind kind, std::uint64_t id, std::uint64_t amount,
                        StackId stack) {
    loader.add(pool, {kind, time, id, amount, 0, stack}, profile_.stacks);
    if (kind != Type::TOTALS && time >= options_.range.from &&
        time < options_.range.to) {
      ++profile_.memory_events;
    }
  };
  std::uint64_t allocated = beginning.allocated;
  std::uint64_t reserved = beginning.reserved;
  std::unordered_map<std::uint64_t, std::uint64_t> sizes;  // By address.
  play(Type::TOTALS, allocated, reserved, kEmptyStack);
  for (const Entry& entry : history) {
    time = start_ == 0
               ? time + kMicrosecond
               : std::clamp(entry.realtime - start_, time, kLongestTime);
    if (entry.action == Action::kAllocate) {
      allocated += entry.size - std::exchange(sizes[entry.address], entry.size);
      play(Type::ALLOCATION, entry.address, entry.size, entry.stack);
    } else if (entry.action == Action::kRequestFree) {
      const auto known = sizes.extract(entry.address);
      const std::uint64_t size = known ? known.mapped() : entry.size;
      allocated -= size;
      play(Type::FREE, entry.address, size, entry.stack);
    } else if (entry.action == Action::kOutOfMemory) {
      play(Type::OUT_OF_MEMORY, 0, entry.size, entry.stack);
    } else if (entry.action == Action::kReserve ||
               entry.action == Action::kRelease) {
      reserved += entry.action == Action::kReserve ? entry.size : -entry.size;
      play(Type::TOTALS, allocated, reserved, kEmptyStack);
    }
  }
  // A range leaves out its end, and so must reach past the last entry.
  duration_ = std::max(duration_, std::min(time + kMicrosecond, kLongestTime));
  MemoryPool result = std::move(pool.replay).finish();
  attribute_old_blocks(beginning.blocks, result);
  return result;
}

void SnapshotLoader::load(Snapshot snapshot) {
  add_capture(snapshot);
  for (auto& [ordinal, device] : snapshot) {
    const auto beginning =
        has_history(device) ? reconcile(device) : std::nullopt;
    if (beginning) {
      MemoryPool pool = replay(ordinal, device.history, *beginning);
      // MemoryViz needs a segment around each block of the history.
      if (options_.range.to >= duration_ &&
          !has_action(device, Entry::Action::kRelease)) {
        pool.segments = std::move(device.segments);
      }
      profile_.pools.push_back(std::move(pool));
      continue;
    }
    if (has_history(device)) {
      profile_.notices.push_back(
          {fmt::format("{} has a history of GPU {} that does not lead to its "
                       "blocks, so only those are shown",
                       name_, ordinal),
           "call _record_memory_history() without skip_actions"});
    }
    if (!device.segments.empty()) {
      profile_.pools.push_back(pool_of_segments(
          process_, ordinal, std::move(device.segments), profile_.stacks));
    }
  }
  if (duration_ > 0 && start_ == 0) {
    profile_.notices.push_back(
        {fmt::format("{} has no times, so its entries are shown 1 µs apart, "
                     "and a leak is not told from a step",
                     name_),
         "use a later PyTorch, or `gpuprof capture --memory`"});
  }
  profile_.captures.back().duration = duration_;
  profile_.duration = std::max(profile_.duration, duration_);
}

}  // namespace

void add_snapshot_file(Snapshot snapshot, const std::string& name,
                       const LoadOptions& options, Profile& profile) {
  SnapshotLoader(name, options, profile).load(std::move(snapshot));
}

}  // namespace gpuprof::profile::snapshots
