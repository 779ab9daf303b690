#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"
#include "lib/report/words/distributed/groups.h"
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
      .column("awaited",
              [](const Rank* rank) {
                return rank->lateness.empty() ? -1
                                              : rank->lateness.front().awaited;
              })
      .column("lateness",
              [](const Rank* rank) {
                return rank->lateness.empty()
                           ? ""
                           : lateness_text(rank->lateness.front());
              })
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

// Process after process, and in each by start.
void write_collective_tables(const Scope& scope,
                             const analysis::Matching& matching,
                             Output& output) {
  using profile::CollectiveCell;
  const profile::Profile& profile = scope.profile();
  const profile::Distributed& all = profile.distributed;
  std::map<std::size_t, std::vector<std::uint32_t>> by_process;
  for (std::uint32_t i = 0; i < all.collectives.size(); ++i) {
    const profile::Collective& collective = all.collectives[i];
    const std::uint32_t thread = all.cells[collective.cell].thread;
    if (collective.is_timed() && scope.has_thread(thread) &&
        scope.has_time(collective.start)) {
      by_process[profile.threads[thread].process].push_back(i);
    }
  }
  const auto start = [&](std::uint32_t i) { return all.collectives[i].start; };
  std::vector<std::uint32_t> rows;
  for (auto& [process, own] : by_process) {
    std::ranges::stable_sort(own, {}, start);
    rows.insert(rows.end(), own.begin(), own.end());
  }
  Table(output, "collectiveTracks", by_process)
      .column("process", [](const auto& entry) { return entry.first; })
      .column("count", [](const auto& entry) { return entry.second.size(); });
  Table(output, "groups", all.groups).column("text", group_text);
  Table(output, "collectiveCells", all.cells)
      .column("name",
              [](const CollectiveCell& cell) {
                return frameworks::name_of(cell.operation);
              })
      .column("group", &CollectiveCell::group)
      .column("dtype", &CollectiveCell::dtype)
      .column("kernel",
              [&](const CollectiveCell& cell) {
                return cell.kernel ? profile.stacks.frame(*cell.kernel).name
                                   : "";
              })
      .column("stack", [&](const CollectiveCell& cell) {
        return scope.stack(cell.stack);
      });
  Table(output, "collectives", rows)
      .rising_column("start", start)
      .column(
          "duration",
          [&](std::uint32_t i) -> Nanos { return all.collectives[i].duration; })
      .column("waiting",
              [&](std::uint32_t i) { return matching.waiting(i).value_or(-1); })
      .column("bytes",
              [&](std::uint32_t i) { return all.collectives[i].bytes; })
      .rising_column("sequence",
                     [&](std::uint32_t i) -> std::uint64_t {
                       return all.collectives[i].sequence;
                     })
      .column("cell", [&](std::uint32_t i) { return all.collectives[i].cell; });
}

}  // namespace gpuprof::report::viewer
