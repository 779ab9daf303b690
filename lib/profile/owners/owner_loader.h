#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Gives pools their owners, and tells which owned blocks are older than the
// window. The others have stacks already, and must not count twice.
class OwnerLoader {
 public:
  explicit OwnerLoader(const TimeRange& range) : range_(range) {}

  // `time` is the record's, from the start of its capture.
  void add(std::size_t process, Nanos time, const v1::Owners& record,
           StackTree& stacks);
  // For every event of PyTorch's allocators, whether it is in the range or not.
  void note_event(std::size_t process, std::uint64_t address, Nanos time,
                  bool is_free);

  // The pools must be complete. This adds any that had no events.
  void finish(Profile& profile) const;

 private:
  struct Storage {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    std::int32_t device = 0;
    Owner owner = Owner::kParameters;
    StackId module = kEmptyStack;  // Beneath [unattributed].
    StackId stack = kEmptyStack;   // With the owner's marker on top.
    bool is_transient = false;

    auto operator<=>(const Storage&) const = default;
  };
  struct FirstEvent {
    enum class Kind : std::uint8_t { kNone, kAllocation, kFree };
    Kind kind = Kind::kNone;
    Nanos time = 0;
  };
  struct OfProcess {
    Nanos time = 0;
    std::vector<Storage> storages;  // These two are sorted.
    std::vector<Storage> earlier;
    std::unordered_map<std::uint64_t, FirstEvent> first_events;  // By address.

    // The shares of one storage, if the last two records have the same.
    std::span<const Storage> agreed_at(std::uint64_t address) const;
  };

  std::optional<OldBlock> as_old_block(const OfProcess& process,
                                       const Storage& storage,
                                       bool has_all_events) const;
  void add_to_capture(const OfProcess& process, std::int32_t device,
                      bool has_all_events, MemoryPool& pool) const;
  static void add_to_snapshot(const OfProcess& process, MemoryPool& pool);

  TimeRange range_;
  std::map<std::size_t, OfProcess> processes_;
};

}  // namespace gpuprof::profile
