#include "lib/profile/snapshots/history.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "lib/frameworks/allocator_snapshot.h"
#include "lib/profile/snapshots/limits.h"

namespace gpuprof::profile::snapshots {
namespace {

// Other threads go on between PyTorch's copy of the history and that of the
// segments, so a few entries may be missing.
constexpr std::size_t kMismatchesBorne = 8;
constexpr std::size_t kEntriesPerMismatch = 300;

class Reconciler {
 public:
  explicit Reconciler(Device& device);

  std::optional<Beginning> run();

 private:
  using Action = Entry::Action;

  void follow(Entry& entry);
  void match_the_end();

  std::deque<Entry>& history_;
  std::map<std::uint64_t, const Segment::Block*> at_end_;  // By address.
  std::map<std::uint64_t, Entry*> live_;
  std::unordered_set<std::uint64_t> seen_;
  Action free_action_ = Action::kCompleteFree;
  std::uint64_t granule_ = frameworks::kBlockGranule;
  std::size_t mismatches_ = 0;
  Beginning beginning_;
};

Reconciler::Reconciler(Device& device) : history_(device.history) {
  for (const Segment& segment : device.segments) {
    std::uint64_t address = segment.address;
    for (const Segment::Block& block : segment.blocks) {
      if (block.state == Segment::Block::State::kAllocated) {
        at_end_[address] = &block;
      }
      // As in gpuprof's own export of the pool "cpu".
      if (block.size % granule_ != 0) granule_ = 1;
      address += block.size;
      beginning_.reserved += block.size;
    }
  }
  if (std::ranges::count(history_, Action::kRequestFree, &Entry::action) > 0) {
    free_action_ = Action::kRequestFree;
  }
}

void Reconciler::follow(Entry& entry) {
  // Unsigned, and so it may wrap around on the way.
  if (entry.action == Action::kReserve) beginning_.reserved -= entry.size;
  if (entry.action == Action::kRelease) beginning_.reserved += entry.size;
  if (entry.action != Action::kAllocate && entry.action != free_action_) return;

  // An entry does not tell whether the allocator left a remainder attached.
  entry.size = (entry.size + granule_ - 1) / granule_ * granule_;
  const bool is_first = seen_.insert(entry.address).second;
  if (entry.action == Action::kAllocate) {
    if (!live_.insert_or_assign(entry.address, &entry).second) ++mismatches_;
    return;
  }
  entry.action = Action::kRequestFree;
  if (live_.erase(entry.address) > 0) return;
  if (is_first) {
    beginning_.allocated =
        std::min(beginning_.allocated + entry.size, kMaxBytes + 1);
  } else {
    ++mismatches_;
    entry.action = Action::kOther;
  }
}

void Reconciler::match_the_end() {
  for (const auto& [address, entry] : live_) {
    if (const auto found = at_end_.extract(address)) {
      entry->size = found.mapped()->size;
      // With context="state", only blocks have frames.
      if (entry->stack == kEmptyStack) entry->stack = found.mapped()->stack;
    } else {
      ++mismatches_;
      history_.push_back({.action = Action::kRequestFree,
                          .address = address,
                          .size = entry->size,
                          .realtime = history_.back().realtime});
    }
  }
  for (const auto& [address, block] : at_end_) {
    if (seen_.contains(address)) {
      ++mismatches_;
      history_.push_back({Action::kAllocate, block->stack, address, block->size,
                          history_.back().realtime});
      continue;
    }
    beginning_.allocated += block->size;
    if (block->stack != kEmptyStack) {
      beginning_.blocks.push_back({address, block->size, block->stack});
    }
  }
}

std::optional<Beginning> Reconciler::run() {
  const std::size_t borne =
      kMismatchesBorne + history_.size() / kEntriesPerMismatch;
  for (Entry& entry : history_) follow(entry);
  match_the_end();
  if (mismatches_ > borne || beginning_.allocated > kMaxBytes ||
      beginning_.reserved > kMaxBytes) {
    return std::nullopt;
  }
  return std::move(beginning_);
}

}  // namespace

std::optional<Beginning> reconcile(Device& device) {
  return Reconciler(device).run();
}

}  // namespace gpuprof::profile::snapshots
