#include "lib/profile/owners/owner_loader.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/capture/pools.h"
#include "lib/profile/owners/old_blocks.h"

namespace gpuprof::profile {
namespace {

constexpr std::int32_t kCpuDevice = -1;
// Of each process. Beyond it, only those of known storages are followed.
constexpr std::size_t kMaxAddresses = 1 << 20;
// So that sums of a damaged file's sizes stay in range.
constexpr std::uint64_t kLargestStorage = std::uint64_t{1} << 42;

std::optional<Owner> owner_of(int role) {
  switch (role) {
    case v1::Owners::PARAMETER:
      return Owner::kParameters;
    case v1::Owners::GRADIENT:
      return Owner::kGradients;
    case v1::Owners::OPTIMIZER_STATE:
      return Owner::kOptimizerState;
    case v1::Owners::BUFFER:
      return Owner::kBuffers;
    default:
      return std::nullopt;
  }
}

StackId with_marker(StackTree& stacks, StackId caller, std::string_view name) {
  return stacks.push(caller, stacks.intern({.name = std::string(name)}));
}

// Null where PyTorch's caching allocator is not in use, and for a device that a
// snapshot lacks.
MemoryPool* pool_for(std::size_t process, std::int32_t device,
                     Profile& profile) {
  const bool on_cpu = device == kCpuDevice;
  const std::string_view name = on_cpu ? capture::kCpuPool : capture::kCudaPool;
  const auto ordinal = static_cast<std::uint32_t>(on_cpu ? 0 : device);
  bool is_out_of_place =
      !profile.captures[profile.processes[process].capture].has_allocations;
  for (MemoryPool& pool : profile.pools) {
    if (pool.process != process || pool.device != ordinal) continue;
    if (pool.name == name) return &pool;
    is_out_of_place |= !on_cpu && pool.name == capture::kDriverPool;
  }
  if (is_out_of_place) return nullptr;
  const StackId unattributed =
      with_marker(profile.stacks, kEmptyStack, capture::kUnattributed);
  return &profile.pools.emplace_back(
      MemoryPool{.process = process,
                 .name = std::string(name),
                 .device = ordinal,
                 .sites = {{.stack = unattributed}}});
}

}  // namespace

void OwnerLoader::add(std::size_t process, Nanos time, const v1::Owners& record,
                      StackTree& stacks) {
  std::vector<StackId> modules = {
      with_marker(stacks, kEmptyStack, capture::kUnattributed)};
  const auto module_at = [&](std::uint32_t index) {
    return modules[index < modules.size() ? index : 0];
  };
  modules.reserve(record.modules_size() + 1);
  for (const v1::Owners::Module& module : record.modules()) {
    modules.push_back(
        stacks.push(module_at(module.parent()),
                    stacks.intern({.kind = Frame::Kind::kModule,
                                   .name = module.name(),
                                   .qualified_name = module.class_name(),
                                   .model = module.model(),
                                   .outer_classes = module.outer_classes()})));
  }

  OfProcess& known = processes_[process];
  known.time = time;
  known.earlier = std::exchange(known.storages, {});
  for (const v1::Owners::Storage& storage : record.storages()) {
    const auto owner = owner_of(storage.role());
    if (!owner || storage.device() < kCpuDevice) continue;
    const StackId module = module_at(storage.module());
    known.storages.push_back(
        {storage.address(), std::min(storage.size(), kLargestStorage),
         storage.device(), *owner, module,
         with_marker(stacks, module, marker_of(*owner)), storage.transient()});
    if (known.first_events.size() < kMaxAddresses) {
      known.first_events.try_emplace(storage.address());
    }
  }
  std::ranges::sort(known.storages);
}

void OwnerLoader::note_event(std::size_t process, std::uint64_t address,
                             Nanos time, bool is_free) {
  auto& events = processes_[process].first_events;
  const auto first = events.size() < kMaxAddresses
                         ? events.try_emplace(address).first
                         : events.find(address);
  if (first == events.end() || first->second.kind != FirstEvent::Kind::kNone) {
    return;
  }
  first->second = {
      is_free ? FirstEvent::Kind::kFree : FirstEvent::Kind::kAllocation, time};
}

std::optional<OldBlock> OwnerLoader::as_old_block(const OfProcess& process,
                                                  const Storage& storage,
                                                  bool has_all_events) const {
  const auto found = process.first_events.find(storage.address);
  if (found == process.first_events.end()) return std::nullopt;
  const auto [kind, time] = found->second;
  OldBlock block{storage.address, storage.size, storage.stack};
  // A bucket of DDP stays while the gradients in it come and go. But only a
  // missing free shows that.
  if (kind == FirstEvent::Kind::kNone &&
      (has_all_events || !storage.is_transient)) {
    return block;
  }
  // After an earlier free, the reading saw a new block at the same address.
  if (kind != FirstEvent::Kind::kFree ||
      time < std::max(process.time, range_.from)) {
    return std::nullopt;
  }
  if (time < range_.to) block.freed = time;
  return block;
}

void OwnerLoader::add_to_capture(const OfProcess& process, std::int32_t device,
                                 bool has_all_events, MemoryPool& pool) const {
  std::vector<OldBlock> old_blocks;
  for (const Storage& storage : process.storages) {
    if (storage.device != device) continue;
    pool.owned[storage.module][storage.owner] += storage.size;
    if (const auto block = as_old_block(process, storage, has_all_events)) {
      old_blocks.push_back(*block);
    }
  }
  attribute_old_blocks(old_blocks, pool);
  if (pool.end.reserved) pool.unowned = pool.sites.front().live;
}

std::span<const OwnerLoader::Storage> OwnerLoader::OfProcess::agreed_at(
    std::uint64_t address) const {
  const auto shares_in = [address](const std::vector<Storage>& all) {
    return std::span(
        std::ranges::lower_bound(all, address, {}, &Storage::address),
        std::ranges::upper_bound(all, address, {}, &Storage::address));
  };
  const std::span<const Storage> shares = shares_in(storages);
  return std::ranges::equal(shares, shares_in(earlier)) ? shares
                                                        : shares.first(0);
}

// The job ran between each reading and the snapshot. So a block has an owner
// only if both readings agree, and it is what that owner would have asked for.
void OwnerLoader::add_to_snapshot(const OfProcess& process, MemoryPool& pool) {
  std::uint64_t unowned = pool.end.allocated;
  std::size_t next_site = 0;  // The allocated blocks have one each, in order.
  for (Segment& segment : pool.segments) {
    std::uint64_t end = segment.address;
    for (Segment::Block& block : segment.blocks) {
      const std::uint64_t address = std::exchange(end, end + block.size);
      if (block.state != Segment::Block::State::kAllocated) continue;
      const std::size_t site = next_site++;
      const std::span<const Storage> shares = process.agreed_at(address);
      std::uint64_t size = 0;
      for (const Storage& share : shares) size += share.size;
      if (size == 0 || size != block.requested_size || size > block.size) {
        continue;
      }
      unowned -= size;
      for (const Storage& share : shares) {
        pool.owned[share.module][share.owner] += share.size;
      }
      if (block.stack != kEmptyStack) continue;
      block.stack = shares.front().stack;
      pool.sites[site].live -= size;
      for (const Storage& share : shares) {
        pool.sites.push_back({.stack = share.stack, .live = share.size});
      }
    }
  }
  if (!pool.owned.empty()) pool.unowned = unowned;
}

void OwnerLoader::finish(Profile& profile) const {
  constexpr std::size_t kMostDevices = 256;
  for (const auto& [index, process] : processes_) {
    const Process& record = profile.processes[index];
    // --iterations cuts a capture's events to its steps.
    const bool is_whole = record.dropped.host == 0 &&
                          profile.captures[record.capture].steps.times.empty();
    std::set<std::int32_t> devices;
    for (const Storage& storage : process.storages) {
      if (devices.size() < kMostDevices) devices.insert(storage.device);
    }
    for (const std::int32_t device : devices) {
      MemoryPool* pool = pool_for(index, device, profile);
      if (pool == nullptr) continue;
      if (pool->is_snapshot) {
        add_to_snapshot(process, *pool);
      } else {
        const bool has_later_events =
            !pool->timeline.empty() && pool->end.time >= process.time;
        add_to_capture(process, device, is_whole && has_later_events, *pool);
      }
    }
  }
}

}  // namespace gpuprof::profile
