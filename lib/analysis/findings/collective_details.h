// The evidence from collectives.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

// Sums over some collectives of one operation and group.
struct CollectiveSums {
  Operation operation = Operation::kOther;
  const ProcessGroup* group =
      nullptr;  // Never null, but its name may be empty.
  // These three are of those that took longest.
  const Frame* place = nullptr;
  const Frame* kernel = nullptr;
  std::string_view dtype = {};

  std::uint64_t events = 0;
  std::uint64_t bytes = 0;
  Nanos time = 0;
  // Of those that were matched across ranks.
  std::uint64_t matched = 0;
  Nanos waiting = 0;
  Nanos moving = 0;
  // By the time in which data moved, or without a match, by the whole time.
  std::optional<double> bus_bytes_per_second = {};
};

// The finding's lost time is that of all collectives with nothing beside them.
struct Communication {
  CollectiveSums largest = {};  // Of one rank, from one line.
  Nanos largest_time = 0;       // Its part of the lost time.
  bool is_on_gpu = false;
  // Ranks are missing, so waiting for those cannot be told from moving data.
  bool may_include_waiting = false;
  // Of the same collective in other groups of that size, if that is far higher.
  std::optional<double> usual_bus_bytes_per_second = {};
};

// How often a rank was the last to reach a group's collectives.
struct Lateness {
  const ProcessGroup* group = nullptr;
  std::uint64_t came_last = 0;
  std::uint64_t collectives = 0;
  Nanos awaited = 0;
};

// The collective at which a job hangs, by PyTorch's flight recorder.
struct OpenCollective {
  // The first explain most.
  enum class Problem : std::uint8_t {
    kOperation,  // These three are mismatches.
    kDtype,
    kSize,
    kNotJoined,
    kUnseenRanks,
    kNone,        // All of its ranks are in it.
    kOtherOrder,  // The odd ranks wait in another one first.
  };
  struct Party {
    const CollectiveHistory::Call* call = nullptr;  // Null with kNotJoined.
    const Frame* place = nullptr;
    std::vector<int> ranks = {};
  };

  Problem problem = Problem::kNone;
  const ProcessGroup* group = nullptr;
  std::uint64_t sequence = 0;
  Nanos age = 0;
  Nanos usual_gap = 0;  // Between its caller's earlier collectives.
  Party usual = {};
  Party odd = {};
  const ProcessGroup* odd_group = nullptr;  // With kOtherOrder.
  std::vector<int> unseen_ranks = {};       // Members without a history.

  bool is_mismatch() const { return problem <= Problem::kSize; }
};

}  // namespace gpuprof::analysis
