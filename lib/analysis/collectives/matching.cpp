#include "lib/analysis/collectives/matching.h"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>

#include "lib/profile/time_limits.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint32_t kNoIndex = std::numeric_limits<std::uint32_t>::max();
// How far apart two processes' times may be, in one capture and in two traces.
constexpr Nanos kSkewOnHost = kMillisecond;
constexpr Nanos kSkewOfTraces = 10 * kMillisecond;

// One collective, over the ranks. Times are since 1970.
struct Round {
  Nanos last_start = std::numeric_limits<Nanos>::min();
  Nanos first_end = std::numeric_limits<Nanos>::max();
  Nanos shortest = std::numeric_limits<Nanos>::max();
  std::uint32_t last_member = 0;
  std::uint32_t ranks = 0;
  Operation operation = Operation::kOther;
  bool is_mixed = false;  // Its ranks disagree on the operation.
};

struct GroupRounds {
  MatchedGroup result;
  std::vector<std::uint32_t> counts = {};  // By member, of collectives so far.
  std::unordered_map<std::uint32_t, Round> rounds = {};  // By sequence number.
  bool has_one_clock = true;
  bool is_of_traces = true;
  bool has_numbers = false;

  bool is_matched(const Round& round) const {
    if (round.ranks != result.members.size() || round.is_mixed) return false;
    const Nanos gap = round.last_start - round.first_end;
    // A broadcast can end on one rank before it begins on another.
    if (!frameworks::waits_for_all(round.operation)) {
      return has_one_clock && gap <= 0;
    }
    if (has_one_clock) return gap <= kSkewOnHost;
    return has_numbers || gap <= kSkewOfTraces;
  }
};

struct Membership {
  std::uint32_t group = kNoIndex;
  std::uint32_t member = 0;
  Nanos origin = 0;  // Of its capture.
};

class Matcher {
 public:
  explicit Matcher(const Profile& profile);

  std::vector<Nanos> match();
  const std::vector<Membership>& memberships() const { return memberships_; }
  std::vector<GroupRounds>& groups() { return groups_; }

 private:
  void add_group(std::uint32_t group, std::span<const std::uint32_t> cells);
  // Calls `visit(index, collective, membership, round)` for each that may
  // match.
  template <typename Visit>
  void for_each_numbered(Visit visit);

  const Profile& profile_;
  const Distributed& all_;
  std::vector<GroupRounds> groups_;
  std::vector<Membership> memberships_;  // By cell.
};

Matcher::Matcher(const Profile& profile)
    : profile_(profile),
      all_(profile.distributed),
      memberships_(all_.cells.size()) {
  std::map<std::pair<std::string_view, std::uint32_t>,
           std::vector<std::uint32_t>>
      cells;
  for (std::uint32_t i = 0; i < all_.cells.size(); ++i) {
    const CollectiveCell& cell = all_.cells[i];
    const Process& process =
        profile.processes[profile.threads[cell.thread].process];
    if (process.rank && !all_.groups[cell.group].ranks.empty() &&
        !frameworks::is_between_peers(cell.operation)) {
      cells[{process.job, cell.group}].push_back(i);
    }
  }
  for (const auto& [key, list] : cells) add_group(key.second, list);
  for (const Collective& collective : all_.collectives) {
    const std::uint32_t index = memberships_[collective.cell].group;
    if (index != kNoIndex && collective.sequence != 0) {
      groups_[index].has_numbers = true;
    }
  }
}

void Matcher::add_group(std::uint32_t group,
                        std::span<const std::uint32_t> cells) {
  const auto process_of = [&](std::uint32_t cell) {
    return profile_.threads[all_.cells[cell].thread].process;
  };
  std::map<int, std::size_t> processes;
  for (const std::uint32_t cell : cells) {
    const std::size_t process = process_of(cell);
    // Two jobs without ids, or two captures of one.
    if (processes.try_emplace(*profile_.processes[process].rank, process)
            .first->second != process) {
      return;
    }
  }
  if (processes.size() < 2) return;
  GroupRounds known{
      {.group = group,
       .is_whole = processes.size() == all_.groups[group].ranks.size()}};
  std::vector<MatchedGroup::Member>& members = known.result.members;
  const std::size_t first_capture =
      profile_.processes[processes.begin()->second].capture;
  for (const auto& [rank, process] : processes) {
    members.push_back({process, rank});
    const std::size_t capture = profile_.processes[process].capture;
    known.has_one_clock &= capture == first_capture;
    known.is_of_traces &= profile_.captures[capture].is_trace;
  }
  for (const std::uint32_t cell : cells) {
    const Process& process = profile_.processes[process_of(cell)];
    const auto member = std::ranges::lower_bound(members, *process.rank, {},
                                                 &MatchedGroup::Member::rank);
    memberships_[cell] = {static_cast<std::uint32_t>(groups_.size()),
                          static_cast<std::uint32_t>(member - members.begin()),
                          profile_.captures[process.capture].start_realtime};
  }
  groups_.push_back(std::move(known));
}

// Traces without numbers are matched in order, as far as their times agree.
template <typename Visit>
void Matcher::for_each_numbered(Visit visit) {
  for (GroupRounds& known : groups_) {
    known.counts.assign(known.result.members.size(), 0);
  }
  std::size_t next = 0;
  for (const Collective& collective : all_.collectives) {
    const std::size_t index = next++;
    const Membership& membership = memberships_[collective.cell];
    if (membership.group == kNoIndex) continue;
    GroupRounds& known = groups_[membership.group];
    const std::uint32_t number = known.has_numbers || !known.is_of_traces
                                     ? collective.sequence
                                     : ++known.counts[membership.member];
    if (number != 0 && collective.is_timed()) {
      visit(index, collective, membership, known.rounds[number]);
    }
  }
}

// The clocks of two hosts differ by more than most waits. But a collective ends
// at about the same time everywhere, so the rank that came last took least.
std::vector<Nanos> Matcher::match() {
  if (groups_.empty()) return {};
  for_each_numbered([&](std::size_t, const Collective& collective,
                        const Membership& membership, Round& round) {
    const Operation operation = all_.cells[collective.cell].operation;
    round.is_mixed |= round.ranks++ > 0 && operation != round.operation;
    round.operation = operation;
    const Nanos start = membership.origin + collective.start;
    if (groups_[membership.group].has_one_clock
            ? start > round.last_start
            : collective.duration < round.shortest) {
      round.last_member = membership.member;
    }
    round.last_start = std::max(round.last_start, start);
    round.first_end = std::min(round.first_end, start + collective.duration);
    round.shortest = std::min<Nanos>(round.shortest, collective.duration);
  });

  std::vector<Nanos> waits(all_.collectives.size(), -1);
  for_each_numbered([&](std::size_t index, const Collective& collective,
                        const Membership& membership, const Round& round) {
    GroupRounds& known = groups_[membership.group];
    if (!known.is_matched(round)) return;
    const Nanos wait = waits[index] = std::min<Nanos>(
        collective.duration,
        known.has_one_clock
            ? round.last_start - membership.origin - collective.start
            : collective.duration - round.shortest);
    MatchedGroup& group = known.result;
    MatchedGroup::Member& last = group.members[round.last_member];
    group.members[membership.member].waited =
        saturated_sum(group.members[membership.member].waited, wait);
    last.awaited = saturated_sum(last.awaited, wait / (round.ranks - 1));
    if (membership.member == round.last_member) {
      ++last.came_last;
      ++group.matched;
    }
  });
  return waits;
}

}  // namespace

Matching::Matching(const Profile& profile) {
  Matcher matcher(profile);
  waits_ = matcher.match();
  std::vector<std::uint32_t> indices;
  for (GroupRounds& known : matcher.groups()) {
    indices.push_back(known.result.matched > 0 ? groups_.size() : kNoIndex);
    if (known.result.matched > 0) groups_.push_back(std::move(known.result));
  }
  for (const Membership& membership : matcher.memberships()) {
    group_of_cell_.push_back(
        membership.group == kNoIndex ? kNoIndex : indices[membership.group]);
  }
}

}  // namespace gpuprof::analysis
