// What torch.cuda.memory._snapshot() returned, from a pickle or from JSON.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/profile/profile.h"
#include "lib/profile/traces/json/input.h"

namespace gpuprof::profile::snapshots {

// One entry of `device_traces`.
struct Entry {
  enum class Action : std::uint8_t {
    kAllocate,
    kRequestFree,
    kCompleteFree,
    kReserve,  // A segment, or more of an expandable one.
    kRelease,
    kOutOfMemory,
    kOther,
  };
  Action action = Action::kOther;
  StackId stack = kEmptyStack;
  std::uint64_t address = 0;
  std::uint64_t size = 0;  // Of a block, what was requested.
  Nanos realtime = 0;      // Zero from old releases of PyTorch.
};

struct Device {
  std::vector<Segment> segments;  // As they were after the last entry.
  std::deque<Entry> history;
};

using Snapshot = std::map<std::uint32_t, Device>;  // By ordinal.

// Whether a file that begins so is to be read as a snapshot.
bool may_begin_snapshot(std::string_view head);

// Interns the frames in `stacks`. Throws Error for what is no whole snapshot,
// or is past the limits.
Snapshot read_snapshot(traces::Input& input, StackTree& stacks);

// Adds a snapshot as one more capture, of one process. Its frames must be in
// the profile's stacks.
void add_snapshot_file(Snapshot snapshot, const std::string& name,
                       const LoadOptions& options, Profile& profile);

}  // namespace gpuprof::profile::snapshots
