// The rows that `report --by` asks for.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/query/rows.h"

namespace gpuprof::analysis {

struct TableOptions {
  Grouping grouping = Grouping::kFunction;
  bool by_total = false;          // The order. Otherwise it is by self.
  std::size_t limit = 0;          // Of rows. Zero is all.
  bool with_idle_threads = true;  // If not, a table of threads has them last.
  bool folds_layers = false;
  // Only the samples within these, as shares of all. The view must have
  // modules.
  std::vector<std::string> modules = {};
};

struct RowTable {
  std::vector<Row> rows;
  std::uint64_t total = 0;  // What the rows are shares of.
  std::size_t more_rows = 0;
  std::size_t threads_left_out = 0;
};

// Collectives are no samples, and have a table of their own.
RowTable table_of(const View& view, const TableOptions& options);

}  // namespace gpuprof::analysis
