// The rows of `report --by collective`.
#pragma once

#include <span>
#include <vector>

#include "lib/analysis/collectives/matching.h"
#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/collective_details.h"
#include "lib/analysis/query/table.h"

namespace gpuprof::analysis {

// Sums the collectives by cell once, so that any set of cells is quick to sum.
class CollectiveTotals {
 public:
  // `evidence` must outlive it.
  CollectiveTotals(const Evidence& evidence, const Matching& matching);

  // They must share an operation and a group, and there must be one.
  CollectiveSums sum(std::span<const std::uint32_t> cells) const;

 private:
  struct Transfer {
    double bytes = 0;
    double seconds = 0;
  };
  struct OfCell {
    std::uint64_t events = 0;
    std::uint64_t bytes = 0;
    std::uint64_t matched = 0;
    Nanos time = 0;
    Nanos waiting = 0;
    Nanos moving = 0;
    Transfer when_matched = {};
    Transfer when_timed = {};
  };

  const Evidence& evidence_;
  std::vector<OfCell> cells_;
};

struct CollectiveTable {
  std::vector<CollectiveSums> rows;  // The longest first.
  Nanos total = 0;
  std::size_t more_rows = 0;
};

// A row for each operation of each group, over the threads in view.
CollectiveTable collective_table(const View& view, const Matching& matching,
                                 const TableOptions& options);

}  // namespace gpuprof::analysis
