// The tables of `top`, as lines of text.
#pragma once

#include <array>

#include "cli/top/line.h"
#include "lib/analysis/query/rows.h"

namespace gpuprof::top {

struct Page {
  std::string_view name;
  std::string_view column;
  analysis::Grouping grouping;
};

inline constexpr auto kPages = std::to_array<Page>({
    {"lines", "LINE", analysis::Grouping::kOwnLine},
    {"functions", "FUNCTION", analysis::Grouping::kFunction},
    {"operators", "OPERATOR", analysis::Grouping::kOperator},
    {"kernels", "KERNEL", analysis::Grouping::kKernel},
    {"threads", "THREAD", analysis::Grouping::kThread},
});

struct TableOptions {
  bool by_total = false;
  bool parked_threads = false;  // Count the threads that only waited.
};

struct Table {
  Line titles;
  Lines rows;
  std::string if_empty;  // Why it may have no rows.
};

// The view that a page shows, given the one that the user chose.
analysis::ViewOptions view_for(const Page& page, analysis::ViewOptions options);

Table table_of(const analysis::View& view, const Page& page,
               const TableOptions& options);

}  // namespace gpuprof::top
