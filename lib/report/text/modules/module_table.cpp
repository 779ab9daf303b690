#include "lib/report/text/modules/module_table.h"

#include <algorithm>

#include "lib/report/words/shapes.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {

void print_module_rows(const analysis::View& view,
                       const analysis::RowTable& table, Output& output) {
  using analysis::Passes;
  struct Column {
    std::string_view title;
    std::uint64_t Passes::*field;
  };
  std::vector<Column> columns;
  for (const Column& column : {Column{"FORWARD", &Passes::forward},
                               Column{"BACKWARD", &Passes::backward},
                               Column{"RECOMPUTE", &Passes::recompute}}) {
    if (std::ranges::any_of(table.rows, [&](const analysis::Row& row) {
          return row.passes.value_or(Passes{}).*column.field > 0;
        })) {
      columns.push_back(column);
    }
  }

  output.print("\n{:>7} {:>11}", "TOTAL", "");
  for (const Column& column : columns) output.print(" {:>9}", column.title);
  output.print(" {:>7}\n", "SELF");
  for (const analysis::Row& row : table.rows) {
    output.print("{:>7} {:>11}", percent(row.total, table.total),
                 amount_text(view, row.total));
    const bool is_module = row.frame.kind == profile::Frame::Kind::kModule;
    for (const Column& column : columns) {
      const std::uint64_t value = row.passes.value_or(Passes{}).*column.field;
      output.print(" {:>9}",
                   is_module || value > 0 ? percent(value, table.total) : "");
    }
    const auto rate = row.passes.value_or(Passes{}).flops_per_second;
    output.print(" {:>7}  {:{}}{}{}\n", percent(row.self, table.total), "",
                 row.depth, describe(row.frame),
                 rate ? ", " + flop_rate_text(*rate) : "");
  }
}

}  // namespace gpuprof::report
