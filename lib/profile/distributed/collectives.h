// The collectives of torch.distributed, and of kernels that communicate by
// themselves.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/frameworks/collectives/operations.h"
#include "lib/os/clock.h"
#include "lib/profile/stack_tree.h"

namespace gpuprof::profile {

using frameworks::Operation;

// Jobs that have equal groups share these records.
struct ProcessGroup {
  std::string name = {};
  std::string description = {};  // As "default_pg" or "mesh_tp".
  std::vector<int> ranks = {};   // In the group's order. Empty if unknown.
};

inline constexpr std::uint32_t kUnknownGroup = 0;

// What the collectives that one thread called from one stack have in common.
struct CollectiveCell {
  std::uint32_t thread = 0;
  StackId stack = kEmptyStack;
  Operation operation = Operation::kOther;
  std::uint32_t group = kUnknownGroup;  // In Distributed::groups.
  std::string dtype = {};
  std::optional<int> peer = {};  // Its place in the group.
  bool has_kernels = false;
  std::optional<FrameId> kernel = {};  // One of them.
};

struct Collective {
  enum class Timing : std::uint8_t {
    kOfCall,  // Its work was not seen to end.
    kOfWork,  // Its kernels', or that of a backend's thread.
    // Of a kernel that also counts for an earlier call with its operation.
    kOfSharedWork,
  };

  Nanos start = 0;
  Nanos duration : 56 = 0;
  Timing timing : 8 = Timing::kOfCall;
  std::uint64_t bytes = 0;     // Of its inputs. Zero if unknown.
  std::uint32_t sequence = 0;  // In its group, from 1. Zero if unknown.
  std::uint32_t cell = 0;      // In Distributed::cells.

  Nanos end() const { return start + duration; }
  bool is_timed() const { return timing != Timing::kOfCall; }
};

// CollectiveHistory in proto/capture.proto describes the fields.
struct CollectiveHistory {
  // In the order of the capture's numbers.
  enum class Status : std::uint8_t {
    kRead,
    kSwitchedOff,
    kTooOld,
    kNotFound,
    kBusy
  };
  struct Call {
    Operation operation = Operation::kOther;
    std::string backend = {};
    std::uint32_t group = kUnknownGroup;
    std::string inputs = {};
    std::string outputs = {};
    StackId stack = kEmptyStack;
  };
  struct Entry {
    std::uint32_t call = 0;
    bool is_finished = false;
    std::uint64_t sequence = 0;  // Zero for a send or a receive.
    Nanos age = 0;
  };

  Status status = Status::kRead;
  std::vector<Call> calls = {};
  std::vector<Entry> entries = {};  // Oldest first.
};

struct Distributed {
  std::vector<ProcessGroup> groups = {{}};
  std::vector<CollectiveCell> cells;
  std::deque<Collective> collectives;  // Only with a timeline.
  // These two are by process.
  std::map<std::size_t, std::vector<std::uint32_t>> memberships;
  std::map<std::size_t, CollectiveHistory> histories;

  // The index of the group with this name and these members, added if need be.
  std::uint32_t intern(const std::string& name, std::vector<int> ranks);
  // Of the process's group with this name. Its members may be unknown.
  std::uint32_t group_of(std::size_t process, const std::string& name,
                         const std::string& description);

 private:
  std::multimap<std::size_t, std::uint32_t> by_hash_;
  std::size_t members_ = 0;
};

}  // namespace gpuprof::profile
