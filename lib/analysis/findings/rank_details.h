// The evidence behind findings that compare the ranks of a job.
#pragma once

#include <variant>
#include <vector>

#include "lib/analysis/evidence/position.h"
#include "lib/analysis/findings/collective_details.h"

namespace gpuprof::analysis {

// The finding's lost time is how long no rank moved on. It is zero where there
// was only an instant to judge by.
struct Hang {
  enum class Shape : std::uint8_t {
    kSomeAreStuck,    // The others wait for them.
    kDifferentCalls,  // All wait, but not in the same call.
    kSameCall,
  };
  // Some ranks have gone past a loop in which others still wait.
  struct LeftLoop {
    const Frame* within = nullptr;  // A line of that loop.
    int first_line = 0;
    std::vector<int> left = {};
    std::vector<int> staying = {};
  };

  Shape shape = Shape::kSameCall;
  std::vector<RanksAt> positions = {};
  RanksAt subject = {};                 // Those at the finding's place.
  std::vector<int> missing_ranks = {};  // With kSameCall: those not captured.
  std::optional<OpenCollective> open = {};
  std::optional<LeftLoop> left_loop = {};
  const Frame* loads_at = nullptr;  // Where a DataLoader's worker is stuck.
};

// Shares are of the rank's span.
struct Straggler {
  struct NoLineSeen {};
  struct MoreKernels {
    std::uint64_t kernels = 0;
    std::uint64_t usual_kernels = 0;
  };
  struct SlowerGpu {
    double ratio = 1;
    const Gpu* throttled = nullptr;
  };
  struct MoreHostTime {
    Cause cause = Cause::kPython;
    double share = 0;
    double usual_share = 0;
    bool is_slow_everywhere = false;
  };
  using Reason = std::variant<NoLineSeen, MoreKernels, SlowerGpu, MoreHostTime>;

  int rank = 0;
  Nanos span = 0;
  double cost = 0;
  bool is_measured_on_gpu = false;
  double waiting = 0;

  std::vector<int> held_up_ranks = {};
  double usual_waiting = 0;  // These two are of the median rank.
  Position usual_position = {};

  Reason reason = {};
  const Frame* differs_at = nullptr;
  const Frame* loads_at = nullptr;      // If it waits there for a DataLoader.
  std::vector<int> similar_ranks = {};  // Other stragglers with this reason.
  std::vector<Lateness> lateness = {};  // Where it was awaited longest first.
};

}  // namespace gpuprof::analysis
