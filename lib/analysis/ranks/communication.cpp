#include "lib/analysis/ranks/communication.h"

#include <algorithm>
#include <tuple>

#include "lib/analysis/collectives/collective_rows.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::analysis {
namespace {

constexpr double kMinExposedShare = 0.25;
constexpr std::uint64_t kMinCollectives = 3;
constexpr double kMinRatioToSlowGroup = 3;

struct Stretch {
  Nanos start = 0;
  Nanos end = 0;
  std::uint32_t cell = 0;
};

// Sorted, and without overlaps: those count for the stretch that began first.
std::vector<Stretch> disjoint(std::vector<Stretch> stretches) {
  sort_by(stretches, &Stretch::start);
  Nanos covered = std::numeric_limits<Nanos>::min();
  for (Stretch& stretch : stretches) {
    stretch.start = std::max(stretch.start, covered);
    covered = std::max(covered, stretch.end);
  }
  std::erase_if(stretches,
                [](const Stretch& one) { return one.start >= one.end; });
  return stretches;
}

// `others` must be disjoint().
Nanos overlap_with(const Stretch& stretch, std::span<const Stretch> others) {
  Nanos sum = 0;
  for (auto other =
           std::ranges::upper_bound(others, stretch.start, {}, &Stretch::end);
       other != others.end() && other->start < stretch.end; ++other) {
    sum += std::min(other->end, stretch.end) -
           std::max(other->start, stretch.start);
  }
  return sum;
}

class CommunicationFinder {
 public:
  CommunicationFinder(const Evidence& evidence, const Matching& matching);

  std::optional<Finding> find(const Job& job);

 private:
  struct OfProcess {
    Nanos moving = 0;
    std::uint64_t collectives = 0;
    bool is_matched = false;
  };

  std::size_t process_of(std::uint32_t cell) const {
    return profile_.threads[all_.cells[cell].thread].process;
  }
  // Calls `visit(Stretch)` for each time in which data may have moved.
  template <typename Visit>
  void for_each_transfer(Visit visit) const;
  const Rank* choose_rank(const Job& job) const;
  std::vector<Stretch> computing_of(const Rank& rank) const;
  std::map<std::uint32_t, Nanos> exposed_by_cell(const Rank& rank,
                                                 bool is_on_gpu) const;
  std::optional<double> usual_bandwidth(const CollectiveTotals& totals,
                                        const CollectiveSums& slow) const;

  const Evidence& evidence_;
  const Profile& profile_;
  const Distributed& all_;
  const Matching& matching_;
  std::vector<OfProcess> processes_;
};

// A send or a receive mostly waits for its peer, and nothing tells for how
// long.
template <typename Visit>
void CommunicationFinder::for_each_transfer(Visit visit) const {
  std::size_t index = 0;
  for (const Collective& collective : all_.collectives) {
    const std::optional<Nanos> waiting = matching_.waiting(index++);
    const Operation operation = all_.cells[collective.cell].operation;
    if (collective.is_timed() && operation != Operation::kBarrier &&
        !frameworks::is_between_peers(operation) &&
        (waiting || matching_.group_of(collective.cell) == nullptr)) {
      visit(Stretch{collective.start + waiting.value_or(0), collective.end(),
                    collective.cell});
    }
  }
}

CommunicationFinder::CommunicationFinder(const Evidence& evidence,
                                         const Matching& matching)
    : evidence_(evidence),
      profile_(evidence.profile()),
      all_(profile_.distributed),
      matching_(matching),
      processes_(profile_.processes.size()) {
  for_each_transfer([this](const Stretch& stretch) {
    OfProcess& process = processes_[process_of(stretch.cell)];
    process.moving = saturated_sum(process.moving, stretch.end - stretch.start);
    ++process.collectives;
    process.is_matched |= matching_.group_of(stretch.cell) != nullptr;
  });
}

// The one whose data moves longest. Where its time includes waiting, it is the
// one that waits least instead.
const Rank* CommunicationFinder::choose_rank(const Job& job) const {
  const auto claim = [this](const Rank* rank) {
    const OfProcess& process = processes_[rank->process];
    return std::pair(process.is_matched,
                     process.is_matched ? process.moving : -process.moving);
  };
  const Rank* chosen = nullptr;
  for (const Rank& rank : job.ranks) {
    if (processes_[rank.process].collectives >= kMinCollectives &&
        evidence_.view().is_selected(profile_.processes[rank.process]) &&
        (chosen == nullptr || claim(&rank) > claim(chosen))) {
      chosen = &rank;
    }
  }
  return chosen;
}

std::vector<Stretch> CommunicationFinder::computing_of(const Rank& rank) const {
  std::vector<bool> computes;
  computes.reserve(profile_.events.size());
  for (const EventCell& cell : profile_.events) {
    const EventType& type = profile_.event_types[cell.type];
    computes.push_back(profile_.threads[cell.thread].process == rank.process &&
                       type.kind == EventType::Kind::kKernel &&
                       type.device == rank.gpu->gpu->ordinal &&
                       profile_.stacks.frame(type.frame).traits.work ==
                           Work::kCompute);
  }
  std::vector<Stretch> stretches;
  for (const Event& event : profile_.timeline.events) {
    if (computes[event.cell]) stretches.push_back({event.start, event.end()});
  }
  return stretches;
}

// On a GPU that is the time with no kernel that computes. On the CPU it is the
// time in which the training thread waits.
std::map<std::uint32_t, Nanos> CommunicationFinder::exposed_by_cell(
    const Rank& rank, bool is_on_gpu) const {
  std::vector<Stretch> transfers;
  for_each_transfer([&](const Stretch& stretch) {
    if (process_of(stretch.cell) == rank.process &&
        all_.cells[stretch.cell].has_kernels == is_on_gpu) {
      transfers.push_back(stretch);
    }
  });
  std::vector<Stretch> others;
  if (is_on_gpu) {
    others = computing_of(rank);
  } else {
    for (const Moment& moment : rank.moments) {
      if (moment.waits) others.push_back({moment.start, moment.end});
    }
  }
  others = disjoint(std::move(others));
  std::map<std::uint32_t, Nanos> exposed;
  for (const Stretch& transfer : disjoint(std::move(transfers))) {
    const Nanos overlap = overlap_with(transfer, others);
    exposed[transfer.cell] +=
        is_on_gpu ? transfer.end - transfer.start - overlap : overlap;
  }
  return exposed;
}

// The median, over the other groups of that size that call it from that line.
std::optional<double> CommunicationFinder::usual_bandwidth(
    const CollectiveTotals& totals, const CollectiveSums& slow) const {
  if (slow.place == nullptr || !slow.bus_bytes_per_second) return std::nullopt;
  std::map<const ProcessGroup*, std::vector<std::uint32_t>> cells;
  for (std::uint32_t i = 0; i < all_.cells.size(); ++i) {
    const CollectiveCell& cell = all_.cells[i];
    const ProcessGroup* group = &all_.groups[cell.group];
    if (group != slow.group &&
        group->ranks.size() == slow.group->ranks.size() &&
        cell.operation == slow.operation && matching_.group_of(i) != nullptr &&
        evidence_.facts(cell.stack).place == slow.place) {
      cells[group].push_back(i);
    }
  }
  std::vector<double> rates;
  for (const auto& [group, list] : cells) {
    if (const auto rate = totals.sum(list).bus_bytes_per_second) {
      rates.push_back(*rate);
    }
  }
  if (rates.empty()) return std::nullopt;
  std::ranges::sort(rates);
  const double median = rates[rates.size() / 2];
  if (median < kMinRatioToSlowGroup * *slow.bus_bytes_per_second) {
    return std::nullopt;
  }
  return median;
}

std::optional<Finding> CommunicationFinder::find(const Job& job) {
  const Rank* rank = job.is_hung ? nullptr : choose_rank(job);
  if (rank == nullptr ||
      rank->share(processes_[rank->process].moving) < kMinExposedShare ||
      profile_.captures[profile_.processes[rank->process].capture]
          .is_incomplete) {
    return std::nullopt;
  }
  Communication details{.is_on_gpu = rank->gpu != nullptr};
  struct Line {
    Nanos exposed = 0;
    std::vector<std::uint32_t> cells;
  };
  std::map<std::tuple<Operation, std::uint32_t, const Frame*>, Line> lines;
  Nanos exposed = 0;
  for (const auto& [index, time] : exposed_by_cell(*rank, details.is_on_gpu)) {
    const CollectiveCell& cell = all_.cells[index];
    Line& line =
        lines[{cell.operation, cell.group, evidence_.facts(cell.stack).place}];
    line.exposed += time;
    line.cells.push_back(index);
    exposed += time;
  }
  if (rank->share(exposed) < kMinExposedShare) return std::nullopt;

  const Line& top = std::ranges::max_element(lines, {}, [](const auto& entry) {
                      return entry.second.exposed;
                    })->second;
  const MatchedGroup* group = matching_.group_of(top.cells.front());
  details.may_include_waiting = group == nullptr || !group->is_whole;
  // Then a straggler explains that time.
  if (group == nullptr && std::ranges::any_of(job.ranks, &Rank::is_blamed)) {
    return std::nullopt;
  }
  const CollectiveTotals totals(evidence_, matching_);
  details.largest = totals.sum(top.cells);
  details.largest_time = top.exposed;
  if (!details.may_include_waiting) {
    details.usual_bus_bytes_per_second =
        usual_bandwidth(totals, details.largest);
  }
  return Finding{.details = details,
                 .place = details.largest.place,
                 .process = &profile_.processes[rank->process],
                 .lost = std::min(exposed, rank->span),
                 .whole = rank->span,
                 .blames_process = false};
}

}  // namespace

std::vector<Finding> communication_findings(const Evidence& evidence,
                                            const Matching& matching,
                                            std::span<const Job> jobs) {
  std::vector<Finding> findings;
  if (evidence.profile().distributed.collectives.empty()) return findings;
  CommunicationFinder finder(evidence, matching);
  for (const Job& job : jobs) {
    if (auto finding = finder.find(job)) {
      findings.push_back(std::move(*finding));
    }
  }
  return findings;
}

}  // namespace gpuprof::analysis
