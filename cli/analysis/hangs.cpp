// A job in which nothing moves, and the rank that it is stuck on.
#include <fmt/format.h>

#include <array>

#include "cli/analysis/findings.h"
#include "cli/analysis/phrases.h"
#include "cli/analysis/rank_phrases.h"

namespace gpuprof::analysis {
namespace {

// A standstill that fills the capture must last this long; one that begins in
// it must last longer, and far longer than any wait before it.
constexpr Nanos kLeastStandstill = 1500 * kMillisecond;
constexpr Nanos kLeastLateStandstill = 3 * kSecond;
constexpr Nanos kLeastTimesEarlierWait = 3;
// A job that is killed moves once more, as it dies.
constexpr Nanos kLongestEnd = 300 * kMillisecond;
constexpr std::size_t kMostFindings = 3;

// A thread's last stay in one wait, or else in one function.
struct Stay {
  Nanos start = 0;
  Nanos end = 0;
  Nanos earlier_wait = 0;  // The longest.
  bool is_whole = false;
  std::span<const Span> spans = {};

  Nanos duration() const { return end - start; }
};

class HangFinder {
 public:
  HangFinder(const RankEvidence& evidence, Job& job)
      : evidence_(evidence), profile_(evidence.profile()), job_(job) {}

  std::vector<Finding> find();

 private:
  const Cell& cell_of(const Span& span) const {
    return profile_.cells[span.cell];
  }
  bool is_same_stay(const Cell& first, const Cell& later) const;
  Stay last_stay(const Rank& rank) const;
  bool find_standstill();
  bool gpus_worked() const;
  bool has_runner(const Rank& rank, bool of_communication) const;
  bool looks_stuck(const Rank& rank) const;
  Finding finding_at(const Crowd& crowd, std::string text, bool blames);
  Finding absent_from(const Crowd& stuck, std::span<const Crowd> waiting);
  std::optional<Finding> all_waiting(std::span<const Crowd> crowds);

  const RankEvidence& evidence_;
  const Profile& profile_;
  Job& job_;
  Nanos standstill_ = 0;  // Zero if there is only an instant to judge by.
  std::map<std::size_t, Nanos> since_;  // By process.
};

bool HangFinder::is_same_stay(const Cell& first, const Cell& later) const {
  const StackFacts& facts = evidence_.evidence().facts(later.stack);
  if (facts.partial && evidence_.activity(later) == Activity::kRunning &&
      !evidence_.waits(first)) {
    return true;
  }
  if (evidence_.waits(first) || evidence_.waits(later)) {
    return evidence_.waits(first) == evidence_.waits(later) &&
           evidence_.wait(first.stack).python ==
               evidence_.wait(later.stack).python;
  }
  const Frame* from = evidence_.evidence().facts(first.stack).place;
  const Frame* to = facts.place;
  return from == to || (from != nullptr && to != nullptr &&
                        from->name == to->name && from->file == to->file);
}

Stay HangFinder::last_stay(const Rank& rank) const {
  const std::span<const Span> spans = evidence_.evidence().spans(rank.thread);
  Stay stay;
  Nanos longest_wait = 0;
  for (auto span = spans.begin(); span != spans.end();) {
    const auto next =
        std::find_if(span + 1, spans.end(), [&](const Span& later) {
          return !is_same_stay(cell_of(*span), cell_of(later));
        });
    const Stay found{span->start,
                     std::prev(next)->end,
                     longest_wait,
                     span == spans.begin(),
                     {span, next}};
    if (found.end >= spans.back().end - kLongestEnd &&
        found.duration() > stay.duration()) {
      stay = found;
    }
    const Wait& wait = evidence_.wait(cell_of(*span).stack);
    // Ranks start at very different times.
    if (evidence_.waits(cell_of(*span)) && wait.name != "init_process_group") {
      longest_wait = std::max(longest_wait, found.duration());
    }
    span = next;
  }
  return stay;
}

// If there is one, the ranks' positions become those that they had in it.
bool HangFinder::find_standstill() {
  std::vector<Position> positions;
  Nanos shortest = std::numeric_limits<Nanos>::max();
  for (const Rank& rank : job_.ranks) {
    const Stay stay = last_stay(rank);
    if (stay.duration() < (stay.is_whole ? kLeastStandstill
                                         : std::max(kLeastLateStandstill,
                                                    kLeastTimesEarlierWait *
                                                        stay.earlier_wait))) {
      return false;
    }
    shortest = std::min(shortest, stay.duration());
    since_[rank.process] = stay.start;
    std::map<Position, Nanos> times;
    for (const Span& span : stay.spans) {
      times[evidence_.position(cell_of(span))] += span.end - span.start;
    }
    positions.push_back(largest(times).first);
  }
  if (gpus_worked()) return false;
  standstill_ = shortest;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    job_.ranks[i].position = positions[i];
  }
  return true;
}

// Work that was queued before a hang still ends, but soon.
bool HangFinder::gpus_worked() const {
  return std::ranges::any_of(profile_.timeline.events, [&](const Event& event) {
    const EventCell& cell = profile_.events[event.cell];
    const auto since = since_.find(profile_.threads[cell.thread].process);
    return since != since_.end() && event.start > since->second + kSecond &&
           profile_.event_types[cell.type].source == Source::kGpu;
  });
}

// Whether gloo's or NCCL's threads are at work, or else whether any other is.
bool HangFinder::has_runner(const Rank& rank, bool of_communication) const {
  for (const std::uint32_t thread :
       evidence_.evidence().threads(rank.process)) {
    if (is_communication_thread(profile_.threads[thread]) != of_communication) {
      continue;
    }
    std::uint64_t running = 0;
    std::uint64_t all = 0;
    for (const Cell* cell : evidence_.cells(thread)) {
      all += cell->samples;
      if (evidence_.activity(*cell) == Activity::kRunning) {
        running += cell->samples;
      }
    }
    if (running > all / 4) return true;
  }
  return false;
}

// What an instant can show: a wait that no timer or device will end, in a
// process in which nothing runs that could end it.
bool HangFinder::looks_stuck(const Rank& rank) const {
  constexpr auto kEndless = std::to_array<std::string_view>(
      {"lock", "flock", "fcntl", "pause", "rt_sigsuspend", "semop"});
  if (rank.position.what == "stopped") return true;
  return std::ranges::count(kEndless, rank.position.what) > 0 &&
         !has_runner(rank, false) &&
         std::ranges::none_of(evidence_.cells(rank.thread),
                              [&](const Cell* cell) {
                                return evidence_.wait(cell->stack).in_torch;
                              });
}

Finding HangFinder::finding_at(const Crowd& crowd, std::string text,
                               bool blames) {
  for (const Rank* rank : crowd.ranks) {
    job_.ranks[rank - job_.ranks.data()].is_odd = blames;
  }
  const Frame* place = crowd.position.place;
  return {.kind = "hang",
          .file = place == nullptr ? "" : place->file,
          .line = place == nullptr ? 0 : place->line,
          .process = &profile_.processes[crowd.ranks.front()->process],
          .text = std::move(text),
          .lost = standstill_,
          .names_ranks = true,
          .blames_process = blames};
}

Finding HangFinder::absent_from(const Crowd& stuck,
                                std::span<const Crowd> waiting) {
  const Process& process = profile_.processes[stuck.ranks.front()->process];
  const bool is_one = stuck.ranks.size() == 1;
  const std::string& what = stuck.position.what;
  const std::string who =
      capitalized(ranks_text(stuck.ranks)) +
      (is_one && process.is_remote ? " on " + process.host : "");
  const std::string where = stuck.position.place == nullptr
                                ? ""
                                : " in " + place_text(*stuck.position.place);
  const std::string_view advice =
      what == "stopped"   ? "A signal or a debugger stopped it; continue it."
      : what == "running" ? "Unless that code can take so long, it never ends."
      : what == "lock"    ? "Find the thread that should release it."
                          : "Find out why that call does not return.";
  std::vector<Crowd> crowds(waiting.begin(), waiting.end());
  crowds.resize(std::min(crowds.size(), kMostFindings));
  crowds.push_back(stuck);
  if (standstill_ == 0) {
    return finding_at(
        stuck,
        fmt::format("{} may be stuck{}, while the others wait ({}). {} So "
                    "short a look cannot show that this lasts; `gpuprof "
                    "capture -d 5` can.",
                    who, where, crowds_text(crowds), advice),
        true);
  }
  return finding_at(
      stuck,
      fmt::format("{} {} {}{}, and the others wait: no rank moved on in {} "
                  "({}). {}",
                  who, is_one ? "is" : "are",
                  what == "running" ? "spinning" : "stuck", where,
                  time_text(standstill_), crowds_text(crowds), advice),
      true);
}

std::optional<Finding> HangFinder::all_waiting(std::span<const Crowd> crowds) {
  // Then a long transfer, or a long kernel, looks the same. NCCL's threads
  // spin.
  if (std::ranges::any_of(job_.ranks, [&](const Rank& rank) {
        return !profile_.processes[rank.process].cuda && has_runner(rank, true);
      })) {
    return std::nullopt;
  }
  const std::string facts =
      fmt::format("No rank moved on in {} ({}).", time_text(standstill_),
                  crowds_text(crowds));
  if (crowds.size() > 1) {
    const Crowd& fewest = crowds.back();
    const bool blames = fewest.ranks.size() < crowds[0].ranks.size();
    return finding_at(
        fewest,
        fmt::format("{} They wait in different calls{}. Look for a branch that "
                    "only some ranks take; TORCH_DISTRIBUTED_DEBUG=DETAIL "
                    "checks each collective.",
                    facts,
                    blames
                        ? ", and the odd one out is " + ranks_text(fewest.ranks)
                        : ""),
        blames);
  }
  constexpr int kMostMissing = 1 << 16;
  std::vector<int> missing;
  int next = 0;
  for (const Rank& rank : job_.ranks) {
    for (; next < std::min(rank.number, kMostMissing); ++next) {
      missing.push_back(next);
    }
    next = std::min(rank.number, kMostMissing) + 1;
  }
  return finding_at(
      crowds[0],
      missing.empty()
          ? facts +
                " If the job has more ranks, capture those too; if not, "
                "suspect the network, or calls that do not match."
          : fmt::format("{} The capture lacks {}, so look there first: a rank "
                        "may be stuck, or dead.",
                        facts, ranks_text(std::move(missing))),
      false);
}

std::vector<Finding> HangFinder::find() {
  const auto is_instant = [&](const Rank& rank) {
    const auto cells = evidence_.cells(rank.thread);
    return rank.span < kLeastStandstill && !cells.empty() &&
           std::ranges::all_of(cells, [&](const Cell* cell) {
             return evidence_.position(*cell) == rank.position;
           });
  };
  if (!find_standstill() && !std::ranges::all_of(job_.ranks, is_instant)) {
    return {};
  }
  std::vector<Crowd> waiting;
  std::vector<Crowd> stuck;
  std::size_t stuck_ranks = 0;
  for (Crowd& crowd : crowds_of(job_.ranks)) {
    if (!crowd.position.waits) stuck_ranks += crowd.ranks.size();
    (crowd.position.waits ? waiting : stuck).push_back(std::move(crowd));
  }
  if (waiting.empty()) return {};
  if (standstill_ == 0 &&
      (stuck.empty() || 2 * stuck_ranks > job_.ranks.size() ||
       !std::ranges::all_of(job_.ranks, [&](const Rank& rank) {
         return rank.position.waits || looks_stuck(rank);
       }))) {
    return {};
  }
  std::vector<Finding> findings;
  if (stuck.empty()) {
    if (auto finding = all_waiting(waiting)) findings.push_back(*finding);
  }
  stuck.resize(std::min(stuck.size(), kMostFindings));
  for (const Crowd& crowd : stuck) {
    findings.push_back(absent_from(crowd, waiting));
  }
  return findings;
}

}  // namespace

std::vector<Finding> hang_findings(const RankEvidence& evidence, Job& job) {
  // A trace was written by a job that went on.
  if (evidence.evidence().capture_of(job.ranks.front().thread).is_trace) {
    return {};
  }
  return HangFinder(evidence, job).find();
}

}  // namespace gpuprof::analysis
