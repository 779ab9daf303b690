#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/ranks.h"
#include "lib/report/words/words.h"

namespace gpuprof::report::viewer {

void write_rank_tables(const Scope& scope, std::span<const analysis::Job> jobs,
                       Output& output) {
  using analysis::Rank;
  struct Difference : analysis::Difference {
    std::size_t owner;  // Its row in the table of ranks.
    Nanos span;
  };
  std::vector<const Rank*> ranks;
  std::vector<Difference> differences;
  for (const analysis::Job& job : jobs) {
    for (const Rank& rank : job.ranks) {
      if (job.ranks.size() < 2 || !scope.processes()[rank.process]) continue;
      for (const analysis::Difference& difference : rank.differences) {
        differences.push_back({difference, ranks.size(), rank.span});
      }
      ranks.push_back(&rank);
    }
  }
  Table(output, "ranks", ranks)
      .column("number", &Rank::number)
      .column("process", &Rank::process)
      .column("span", &Rank::span)
      .column("waiting", &Rank::waiting)
      .column("isOdd", &Rank::is_blamed)
      .column("position",
              [](const Rank* rank) { return position_text(rank->position); });
  Table(output, "rankDifferences", differences)
      .column("owner", &Difference::owner)
      .column("cause",
              [](const Difference& d) {
                return d.use.on_gpu ? "gpu" : name_of(d.use.cause);
              })
      .column("phrase",
              [](const Difference& d) {
                return d.use.on_gpu ? "kernels" : phrase_of(d.use.cause);
              })
      .column("place",
              [](const Difference& d) {
                return d.use.place != nullptr ? describe(*d.use.place) : "";
              })
      .column("excess", [](const Difference& d) {
        return d.excess() * static_cast<double>(d.span);
      });
}

}  // namespace gpuprof::report::viewer
