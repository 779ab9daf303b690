#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "lib/profile/snapshots/snapshot.h"
#include "lib/profile/snapshots/values.h"

namespace gpuprof::profile::snapshots {

// Knows the keys of a snapshot, and makes one from its parts. Its work is in
// proportion to the size of `values`, however often they refer to each other.
// It throws Error for a part that makes no sense.
class SnapshotBuilder {
 public:
  SnapshotBuilder(std::string path, const Values& values, StackTree& stacks)
      : path_(std::move(path)), values_(values), stacks_(stacks) {}

  void add_whole(Value root);
  void add_segment(Value segment);
  void add_entry(std::uint64_t ordinal, Value entry);
  // To be called when the values have been cleared.
  void forget_values();

  Snapshot take() && { return std::move(snapshot_); }

 private:
  std::span<const Value> visit(Value container, Value::Kind kind,
                               std::string_view what);
  std::uint64_t number(Value dict, std::string_view key) const;
  std::uint64_t size(Value dict, std::string_view key) const;
  Device& device(std::uint64_t ordinal);
  Segment::Block block_of(Value block);
  StackId stack_of(Value frames);
  FrameId frame_of(Value frame);

  std::string path_;
  const Values& values_;
  StackTree& stacks_;
  Snapshot snapshot_;
  std::unordered_map<std::uint32_t, FrameId> frames_;  // By the value's index.
  std::unordered_map<std::uint32_t, StackId> known_stacks_;  // Likewise.
  std::uint64_t visited_items_ = 0;
  std::uint64_t name_bytes_ = 0;
  std::uint64_t segment_bytes_ = 0;
};

}  // namespace gpuprof::profile::snapshots
