#include "lib/analysis/collectives/collective_rows.h"

#include <algorithm>
#include <map>

#include "lib/profile/time_limits.h"

namespace gpuprof::analysis {

CollectiveTotals::CollectiveTotals(const Evidence& evidence,
                                   const Matching& matching)
    : evidence_(evidence), cells_(evidence.profile().distributed.cells.size()) {
  std::size_t index = 0;
  for (const Collective& collective :
       evidence.profile().distributed.collectives) {
    const std::optional<Nanos> waiting = matching.waiting(index++);
    OfCell& cell = cells_[collective.cell];
    ++cell.events;
    cell.bytes += collective.bytes;
    if (!collective.is_timed()) continue;
    const bool is_shared =
        collective.timing == Collective::Timing::kOfSharedWork;
    const Nanos time = is_shared ? 0 : collective.duration;
    const Nanos wait = is_shared ? 0 : waiting.value_or(0);
    const auto add_to = [&](Transfer& transfer, Nanos taken) {
      if (collective.bytes == 0) return;
      transfer.bytes += static_cast<double>(collective.bytes);
      transfer.seconds += to_seconds(taken);
    };
    cell.time = saturated_sum(cell.time, time);
    add_to(cell.when_timed, time);
    if (!waiting) continue;
    ++cell.matched;
    cell.waiting = saturated_sum(cell.waiting, wait);
    cell.moving = saturated_sum(cell.moving, time - wait);
    add_to(cell.when_matched, time - wait);
  }
}

CollectiveSums CollectiveTotals::sum(
    std::span<const std::uint32_t> cells) const {
  const Profile& profile = evidence_.profile();
  const Distributed& all = profile.distributed;
  CollectiveSums sums{all.cells[cells.front()].operation,
                      &all.groups[all.cells[cells.front()].group]};
  Transfer matched;
  Transfer timed;
  for (const std::uint32_t index : cells) {
    const OfCell& cell = cells_[index];
    sums.events += cell.events;
    sums.bytes += cell.bytes;
    sums.matched += cell.matched;
    sums.time = saturated_sum(sums.time, cell.time);
    sums.waiting = saturated_sum(sums.waiting, cell.waiting);
    sums.moving = saturated_sum(sums.moving, cell.moving);
    matched = {matched.bytes + cell.when_matched.bytes,
               matched.seconds + cell.when_matched.seconds};
    timed = {timed.bytes + cell.when_timed.bytes,
             timed.seconds + cell.when_timed.seconds};
  }
  const CollectiveCell& longest = all.cells[std::ranges::max(
      cells, {}, [this](std::uint32_t index) { return cells_[index].time; })];
  // Without Python's frames, the place is only the collective's own operator.
  if (const Frame* place = evidence_.facts(longest.stack).place;
      place != nullptr && place->kind == Frame::Kind::kPython) {
    sums.place = place;
  }
  sums.kernel =
      longest.kernel ? &profile.stacks.frame(*longest.kernel) : nullptr;
  sums.dtype = longest.dtype;
  const Transfer& transfer = sums.matched > 0 ? matched : timed;
  if (const auto factor = frameworks::bus_bytes_per_byte(
          sums.operation, sums.group->ranks.size());
      factor && transfer.seconds > 0) {
    sums.bus_bytes_per_second = *factor * transfer.bytes / transfer.seconds;
  }
  return sums;
}

CollectiveTable collective_table(const View& view, const Matching& matching,
                                 const TableOptions& options) {
  const Profile& profile = view.profile();
  const std::vector<CollectiveCell>& cells = profile.distributed.cells;
  std::map<std::pair<std::uint32_t, Operation>, std::vector<std::uint32_t>>
      by_row;
  for (std::uint32_t i = 0; i < cells.size(); ++i) {
    if (view.is_selected(profile.threads[cells[i].thread])) {
      by_row[{cells[i].group, cells[i].operation}].push_back(i);
    }
  }
  const Evidence evidence(view);
  const CollectiveTotals totals(evidence, matching);
  CollectiveTable table;
  for (const auto& [key, list] : by_row) {
    table.total = saturated_sum(table.total,
                                table.rows.emplace_back(totals.sum(list)).time);
  }
  std::ranges::stable_sort(table.rows, std::greater(), &CollectiveSums::time);
  if (options.limit != 0 && table.rows.size() > options.limit) {
    table.more_rows = table.rows.size() - options.limit;
    table.rows.resize(options.limit);
  }
  return table;
}

}  // namespace gpuprof::analysis
