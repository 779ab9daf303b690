#include "lib/report/text/text_report.h"

#include <algorithm>

#include "lib/analysis/query/shapes.h"
#include "lib/base/text.h"
#include "lib/report/text/collectives/collective_table.h"
#include "lib/report/text/heading.h"
#include "lib/report/text/modules/module_table.h"
#include "lib/report/words/shapes.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::Grouping;
using analysis::Row;
using analysis::View;

std::string row_text(const View& view, const Row& row, Grouping grouping) {
  // Beyond this depth the names would run off the screen.
  constexpr std::size_t kDeepestIndent = 40;
  std::string name =
      std::string(std::min<std::size_t>(row.depth, kDeepestIndent), ' ') +
      describe(row.frame);
  if (row.thread != nullptr) {
    name = fmt::format("{} of process {}", describe(*row.thread),
                       view.process_of(*row.thread).pid);
  }
  if (row.process != nullptr) name = describe(*row.process);
  if (const std::string states = describe(row.states); !states.empty()) {
    name += ": " + states;
  }
  if (grouping == Grouping::kKernel && row.bytes > 0) {
    name += ": " + bytes_text(row.bytes);
  }
  if (row.backward > 0) {
    name += fmt::format(", {} backward", percent(row.backward, row.total));
  }
  return source_of(view.options().metric)
             ? fmt::format("{:>7}  {}", row.events, name)
             : name;
}

void print_shapes(const View& view, const analysis::OperatorShapes& shapes,
                  std::size_t limit, Output& output) {
  const bool on_gpu = view.options().metric == analysis::Metric::kGpu;
  const std::size_t indent = source_of(view.options().metric) ? 52 : 43;
  const std::size_t count = std::min(limit, shapes.by_inputs.size());
  for (const analysis::OperatorCalls& calls :
       std::span(shapes.by_inputs).first(count)) {
    const auto time = static_cast<Nanos>(on_gpu ? calls.gpu_ns : calls.host_ns);
    const std::optional<double> rate = calls.flops_per_second();
    output.print("{:{}}{}: {}, {:.3f} ms{}\n", "", indent,
                 inputs_text(calls.inputs), counted(calls.calls, "call"),
                 1e3 * to_seconds(time),
                 rate ? ", " + flop_rate_text(*rate) : "");
  }
  if (count < shapes.by_inputs.size()) {
    output.print("{:{}}and {}\n", "", indent,
                 counted(shapes.by_inputs.size() - count, "more shape"));
  }
}

void print_rows(const View& view, const analysis::RowTable& table,
                const analysis::TableOptions& options, Output& output) {
  output.print("\n{:>7} {:>11} {:>7} {:>11}{}\n", "SELF", "", "TOTAL", "",
               source_of(view.options().metric) ? "   EVENTS" : "");
  constexpr std::size_t kShapesListed = 3;
  std::map<std::string_view, analysis::OperatorShapes> shapes;
  // They are of all modules.
  if (options.grouping == Grouping::kOperator && options.modules.empty()) {
    shapes = shapes_of(view);
  }
  for (const Row& row : table.rows) {
    output.print("{:>7} {:>11} {:>7} {:>11}  {}\n",
                 percent(row.self, table.total), amount_text(view, row.self),
                 percent(row.total, table.total), amount_text(view, row.total),
                 row_text(view, row, options.grouping));
    const auto found = shapes.find(row.frame.name);
    if (found == shapes.end() ||
        (found->second.by_inputs.size() == 1 &&
         found->second.by_inputs.front().inputs.empty())) {
      continue;
    }
    print_shapes(
        view, found->second,
        options.limit == 0 ? found->second.by_inputs.size() : kShapesListed,
        output);
  }
}

}  // namespace

void print_table(const View& view, const analysis::TableOptions& options,
                 Output& output) {
  analysis::RowTable table = table_of(view, options);
  print_heading(view, output);
  if (options.grouping == Grouping::kCollective) {
    table.more_rows = print_collective_rows(view, options, output);
  } else if (options.grouping == Grouping::kModule) {
    print_module_rows(view, table, output);
  } else {
    print_rows(view, table, options, output);
  }
  if (table.more_rows > 0) {
    output.print("and {}; --limit 0 shows all.\n",
                 counted(table.more_rows, "more row"));
  }
  if (table.threads_left_out > 0) {
    output.print(
        options.grouping == Grouping::kPhase
            ? fmt::runtime(
                  "Left out: {} outside the loop; --thread chooses others.\n")
            : fmt::runtime(
                  "Left out: {} that only waited; --idle counts them too.\n"),
        counted(table.threads_left_out, "thread"));
  }
  if (is_only_snapshots(view)) return;
  output.write("\n");
  print_quality(view, /*verbose=*/true, output);
}

}  // namespace gpuprof::report
