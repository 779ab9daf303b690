#include "lib/report/text/collectives/collective_table.h"

#include "lib/analysis/collectives/collective_rows.h"
#include "lib/base/text.h"
#include "lib/report/words/distributed/groups.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {

std::size_t print_collective_rows(const analysis::View& view,
                                  const analysis::TableOptions& options,
                                  Output& output) {
  constexpr std::string_view kColumns = "{:>9} {:>7} {:>7} {:>10} {:>11}  {}\n";
  const analysis::CollectiveTable table =
      collective_table(view, analysis::Matching(view.profile()), options);
  output.write("\n");
  output.print(kColumns, "TIME", "WAITING", "CALLS", "BYTES", "BUS",
               "COLLECTIVE");
  for (const analysis::CollectiveSums& row : table.rows) {
    output.print(
        kColumns, row.time > 0 ? time_text(row.time) : "",
        row.waiting + row.moving > 0
            ? share_text(row.waiting, row.waiting + row.moving)
            : "",
        row.events, row.bytes > 0 ? bytes_text(row.bytes) : "",
        row.bus_bytes_per_second ? bandwidth_text(*row.bus_bytes_per_second)
                                 : "",
        printable(collective_text(row)) +
            (row.place == nullptr ? "" : ", from " + describe(*row.place)));
  }
  return table.more_rows;
}

}  // namespace gpuprof::report
