#include "lib/analysis/collectives/open_collective.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "lib/base/text.h"

namespace gpuprof::analysis {
namespace {

using Call = CollectiveHistory::Call;
using Entry = CollectiveHistory::Entry;
using Problem = OpenCollective::Problem;

// A call that raised an exception stays open for ever. It is known by those of
// its group that began this much later, and finished.
constexpr Nanos kAbandonedAfter = 5 * kSecond;
constexpr std::size_t kRecentGaps = 100;

// A backend numbers the collectives of each group.
struct Series {
  std::uint32_t group = kUnknownGroup;
  std::string_view backend;

  auto operator<=>(const Series&) const = default;
};

struct CollectiveId {
  Series series;
  std::uint64_t sequence = 0;

  auto operator<=>(const CollectiveId&) const = default;
};

struct RankHistory {
  const CollectiveHistory* history = nullptr;
  bool is_waiting = false;
  const Entry* oldest_open = nullptr;

  const Call& call_of(const Entry& entry) const {
    return history->calls[entry.call];
  }
  CollectiveId id_of(const Entry& entry) const {
    return {{call_of(entry).group, call_of(entry).backend}, entry.sequence};
  }
  // The first of a batch.
  const Entry* find(const CollectiveId& id) const {
    const auto found =
        std::ranges::find_if(history->entries, [&](const Entry& entry) {
          return entry.sequence == id.sequence && id_of(entry) == id;
        });
    return found == history->entries.end() ? nullptr : &*found;
  }
  bool has_passed(const CollectiveId& id) const {
    return std::ranges::any_of(history->entries, [&](const Entry& entry) {
      return entry.sequence > id.sequence && id_of(entry).series == id.series;
    });
  }
};

// Of a batch, which has one number, only the last entry ever finishes.
const Entry* oldest_open_of(const RankHistory& rank) {
  const std::vector<Entry>& entries = rank.history->entries;
  std::set<CollectiveId> open;
  for (const Entry& entry : entries) {
    if (!entry.is_finished) open.insert(rank.id_of(entry));
  }
  std::map<Series, const Entry*> newest_finished;
  const Entry* oldest = nullptr;
  for (auto entry = entries.rbegin(); entry != entries.rend() && !open.empty();
       ++entry) {
    const CollectiveId id = rank.id_of(*entry);
    const Entry*& later = newest_finished[id.series];
    if (entry->is_finished) {
      if (later == nullptr) later = &*entry;
      open.erase(id);
    } else if (open.contains(id) &&
               (later == nullptr ||
                entry->age - later->age < kAbandonedAfter)) {
      oldest = &*entry;
    }
  }
  return oldest;
}

// Nine in ten were shorter.
Nanos usual_gap_of(const CollectiveHistory& history) {
  std::vector<Nanos> gaps;
  for (std::size_t i = history.entries.size();
       i > 1 && gaps.size() < kRecentGaps; --i) {
    gaps.push_back(history.entries[i - 2].age - history.entries[i - 1].age);
  }
  std::ranges::sort(gaps);
  return gaps.empty() ? 0 : gaps[(gaps.size() - 1) * 9 / 10];
}

// What all ranks must agree on.
struct Signature {
  Operation operation = Operation::kOther;
  std::string_view dtype = {};
  std::vector<std::uint64_t> elements = {};

  auto operator<=>(const Signature&) const = default;
};

// Only the counts of elements matter to a backend, and not the shapes.
Signature signature_of(const Call& call) {
  Signature signature{call.operation};
  const bool is_even = frameworks::needs_equal_inputs(call.operation);
  if (!is_even && call.operation != Operation::kAllGather &&
      call.operation != Operation::kAllToAll) {
    return signature;
  }
  const std::string_view tensors =
      call.operation == Operation::kAllGather ? call.outputs : call.inputs;
  signature.dtype = tensors.substr(0, tensors.find('['));
  if (call.operation == Operation::kAllToAll) return signature;
  for (const std::string_view tensor : split(tensors, " ")) {
    std::uint64_t& count = signature.elements.emplace_back(1);
    for (const std::string_view size : split(tensor, "[,]")) {
      count *= parse_integer<std::uint64_t>(size).value_or(1);
    }
  }
  return signature;
}

class Comparison {
 public:
  Comparison(const Evidence& evidence,
             const std::map<int, HistoryOwner>& owners);

  std::optional<OpenCollective> find() const;

 private:
  void add(int rank, const Call& call, OpenCollective::Party& party) const;
  OpenCollective examine(const CollectiveId& id,
                         const RankHistory& caller) const;
  void name_absent(std::vector<int> idle, std::span<const int> elsewhere,
                   OpenCollective& open) const;

  const Evidence& evidence_;
  const Distributed& all_;
  std::map<int, RankHistory> ranks_;
};

Comparison::Comparison(const Evidence& evidence,
                       const std::map<int, HistoryOwner>& owners)
    : evidence_(evidence), all_(evidence.profile().distributed) {
  for (const auto& [number, owner] : owners) {
    const auto found = all_.histories.find(owner.process);
    if (found == all_.histories.end() ||
        found->second.status != CollectiveHistory::Status::kRead) {
      continue;
    }
    RankHistory& rank = ranks_[number] = {&found->second, owner.is_waiting};
    rank.oldest_open = oldest_open_of(rank);
  }
}

void Comparison::add(int rank, const Call& call,
                     OpenCollective::Party& party) const {
  party.ranks.push_back(rank);
  if (party.call != nullptr) return;
  party.call = &call;
  party.place = evidence_.facts(call.stack).place;
}

// A rank that waits in no collective holds up the others of its own accord.
void Comparison::name_absent(std::vector<int> idle,
                             std::span<const int> elsewhere,
                             OpenCollective& open) const {
  if (!idle.empty()) {
    open.problem = Problem::kNotJoined;
    open.odd.ranks = std::move(idle);
  } else if (!elsewhere.empty()) {
    open.problem = Problem::kOtherOrder;
    for (const int number : elsewhere) {
      const RankHistory& rank = ranks_.at(number);
      add(number, rank.call_of(*rank.oldest_open), open.odd);
    }
    open.odd_group = &all_.groups[open.odd.call->group];
  } else if (!open.unseen_ranks.empty()) {
    open.problem = Problem::kUnseenRanks;
  }
}

OpenCollective Comparison::examine(const CollectiveId& id,
                                   const RankHistory& caller) const {
  OpenCollective open{.group = &all_.groups[id.series.group],
                      .sequence = id.sequence,
                      .age = caller.oldest_open->age,
                      .usual_gap = usual_gap_of(*caller.history)};
  std::map<Signature, OpenCollective::Party> parties;
  OpenCollective::Party present;
  std::vector<int> idle;
  std::vector<int> elsewhere;
  for (const int number : open.group->ranks) {
    const auto known = ranks_.find(number);
    if (known == ranks_.end()) {
      open.unseen_ranks.push_back(number);
      continue;
    }
    const RankHistory& rank = known->second;
    const Entry* entry = rank.find(id);
    if (entry != nullptr) {
      const Call& call = rank.call_of(*entry);
      add(number, call, parties[signature_of(call)]);
    }
    if (entry != nullptr &&
        (entry->is_finished || rank.oldest_open == nullptr ||
         entry <= rank.oldest_open)) {
      add(number, rank.call_of(*entry), present);
    } else if (entry != nullptr || !rank.has_passed(id)) {
      (rank.oldest_open == nullptr ? idle : elsewhere).push_back(number);
    }
  }
  if (parties.size() < 2) {
    open.usual = std::move(present);
    name_absent(std::move(idle), elsewhere, open);
    return open;
  }
  // The most and the fewest. Of equals, the one with the lowest rank is usual.
  const auto [fewest, most] =
      std::ranges::minmax_element(parties, {}, [](const auto& entry) {
        return std::pair(entry.second.ranks.size(),
                         -entry.second.ranks.front());
      });
  open.problem = fewest->first.operation != most->first.operation
                     ? Problem::kOperation
                 : fewest->first.dtype != most->first.dtype ? Problem::kDtype
                                                            : Problem::kSize;
  open.usual = most->second;
  open.odd = fewest->second;
  return open;
}

std::optional<OpenCollective> Comparison::find() const {
  const auto weakness = [this](const OpenCollective& open) {
    // An odd rank that waits may wait for a peer, which leaves no entry.
    const bool odd_ones_wait = std::ranges::all_of(
        open.odd.ranks,
        [this](int rank) { return ranks_.at(rank).is_waiting; });
    const double odd_share = static_cast<double>(open.odd.ranks.size()) /
                             static_cast<double>(open.usual.ranks.size());
    return std::tuple(open.problem, odd_ones_wait, odd_share, -open.age);
  };
  std::optional<OpenCollective> best;
  std::set<CollectiveId> seen;
  for (const auto& [number, rank] : ranks_) {
    if (rank.oldest_open == nullptr || rank.oldest_open->sequence == 0 ||
        !seen.insert(rank.id_of(*rank.oldest_open)).second) {
      continue;
    }
    OpenCollective open = examine(rank.id_of(*rank.oldest_open), rank);
    if (open.usual.call != nullptr &&
        (!best || weakness(open) < weakness(*best))) {
      best = std::move(open);
    }
  }
  return best;
}

}  // namespace

std::optional<OpenCollective> find_open_collective(
    const Evidence& evidence, const std::map<int, HistoryOwner>& ranks) {
  return Comparison(evidence, ranks).find();
}

}  // namespace gpuprof::analysis
