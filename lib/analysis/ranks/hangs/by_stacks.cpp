#include "lib/analysis/ranks/hangs/by_stacks.h"

#include <array>

#include "lib/analysis/query/modules/module_tree.h"
#include "lib/frameworks/frame_rules.h"
#include "lib/frameworks/names.h"

namespace gpuprof::analysis {
namespace {

// A job that is killed moves once more, as it dies.
constexpr Nanos kMaxExitTime = 300 * kMillisecond;
// Fewer samples than this can fall on one line by chance, when --max-pause has
// lowered the rate.
constexpr std::ptrdiff_t kMinSamplesOfAStay = 5;

// A thread's last stay in one wait, or else in one function.
struct Stay {
  Nanos start = 0;
  Nanos end = 0;
  Nanos earlier_wait = 0;  // The longest.
  bool is_whole = false;
  std::span<const Moment> moments = {};

  Nanos duration() const { return end - start; }
};

bool is_same_stay(const HangSearch& search, const Moment& first,
                  const Moment& later) {
  const Evidence& base = search.evidence.evidence();
  if (base.facts(later.cell->stack).partial &&
      search.evidence.activity(*later.cell) == Activity::kRunning &&
      !first.waits) {
    return true;
  }
  // Outside a hook, whatever the autograd thread does is part of one
  // backward().
  const auto is_plain_backward = [&search](const Moment& moment) {
    return sleeps_in_backward(search.evidence.evidence(), moment) &&
           search.evidence.line_stack(moment) == moment.own_cell->stack;
  };
  // A module's name may become known while its thread stands still.
  const auto is_same_code = [&search](StackId a, StackId b) {
    return a == b || frames_without_modules(search.profile.stacks, a) ==
                         frames_without_modules(search.profile.stacks, b);
  };
  if (is_plain_backward(first) && is_plain_backward(later)) {
    return is_same_code(first.own_cell->stack, later.own_cell->stack);
  }
  if (first.waits || later.waits) {
    return first.waits == later.waits &&
           is_same_code(search.evidence.wait(first.own_cell->stack).python,
                        search.evidence.wait(later.own_cell->stack).python);
  }
  const Frame* from = base.facts(search.evidence.line_stack(first)).place;
  const Frame* to = base.facts(search.evidence.line_stack(later)).place;
  return from == to || (from != nullptr && to != nullptr &&
                        from->name == to->name && from->file == to->file);
}

Stay last_stay(const HangSearch& search, const Rank& rank) {
  const std::span<const Moment> moments = rank.moments;
  Stay stay;
  Nanos longest_wait = 0;
  for (auto first = moments.begin(); first != moments.end();) {
    const auto next =
        std::find_if(first + 1, moments.end(), [&](const Moment& later) {
          return !is_same_stay(search, *first, later);
        });
    const Stay found{first->start,
                     std::prev(next)->end,
                     longest_wait,
                     first == moments.begin(),
                     {first, next}};
    if (found.end >= moments.back().end - kMaxExitTime &&
        found.duration() > stay.duration()) {
      stay = found;
    }

    if (first->waits &&
        search.evidence.wait(first->cell->stack).name().function !=
            frameworks::waits::kJoinsJob) {
      longest_wait = std::max(longest_wait, found.duration());
    }
    first = next;
  }
  return stay;
}

bool is_well_sampled(const HangSearch& search, const Rank& rank,
                     const Stay& stay) {
  return ticks_between(search.evidence.evidence().capture_of(rank.thread),
                       stay.start, stay.end) >= kMinSamplesOfAStay;
}

bool is_gone(const HangSearch& search, const Rank& rank) {
  const Capture& capture = search.evidence.evidence().capture_of(rank.thread);
  if (rank.moments.empty() || capture.ticks.empty()) return false;
  return std::ranges::all_of(search.evidence.evidence().threads(rank.process),
                             [&](std::uint32_t thread) {
                               const std::span<const Span> spans =
                                   search.evidence.evidence().spans(thread);
                               return spans.empty() ||
                                      spans.back().end + kMinStandstill <
                                          capture.ticks.back();
                             });
}

// Without native frames, a wait for the GPU looks like running code.
bool may_spin_in_cuda(const HangSearch& search, const Rank& rank) {
  return rank.position.kind == Position::Kind::kRunning &&
         search.profile.processes[rank.process].cuda &&
         std::ranges::none_of(rank.moments, [&search](const Moment& moment) {
           return search.evidence.wait(moment.cell->stack).has_native;
         });
}

// Work that was queued before a hang still runs, but within a second. Any later
// work shows that the job is alive.
bool gpus_worked(const HangSearch& search) {
  return std::ranges::any_of(
      search.profile.timeline.events, [&](const Event& event) {
        const EventCell& cell = search.profile.events[event.cell];
        const auto since =
            search.since.find(search.profile.threads[cell.thread].process);
        return since != search.since.end() &&
               event.start > since->second + kSecond &&
               search.profile.event_types[cell.type].source == Source::kGpu;
      });
}

// Whether gloo's or NCCL's threads are at work, or else whether any other is.
bool has_running_thread(const HangSearch& search, const Rank& rank,
                        bool of_communication) {
  for (const std::uint32_t thread :
       search.evidence.evidence().threads(rank.process)) {
    if (frameworks::is_communication_thread(
            search.profile.threads[thread].name) != of_communication) {
      continue;
    }
    std::uint64_t running = 0;
    std::uint64_t all = 0;
    for (const Cell* cell : search.evidence.cells(thread)) {
      all += cell->samples;
      if (search.evidence.activity(*cell) == Activity::kRunning) {
        running += cell->samples;
      }
    }
    if (running > all / 4) return true;
  }
  return false;
}

// What an instant can show: a wait that no timer or device will end, in a
// process in which nothing runs that could end it.
bool looks_stuck(const HangSearch& search, const Rank& rank) {
  constexpr auto kUntimedCalls = std::to_array<std::string_view>(
      {"flock", "fcntl", "pause", "rt_sigsuspend", "semop"});
  const Position& position = rank.position;
  if (position.kind == Position::Kind::kStopped ||
      position.kind == Position::Kind::kEnded) {
    return true;
  }
  return (position.kind == Position::Kind::kLock ||
          std::ranges::count(kUntimedCalls, position.syscall) > 0) &&
         !has_running_thread(search, rank, false) &&
         std::ranges::none_of(rank.moments, [&](const Moment& moment) {
           return search.evidence.wait(moment.cell->stack).in_torch;
         });
}

std::optional<Finding> all_waiting(HangSearch& search,
                                   const std::vector<RanksAt>& groups) {
  // While Gloo's threads work, this may just be a long transfer. NCCL's threads
  // spin all the time, so they prove nothing.
  if (std::ranges::any_of(search.job.ranks, [&](const Rank& rank) {
        return !search.profile.processes[rank.process].cuda &&
               has_running_thread(search, rank, true);
      })) {
    return std::nullopt;
  }
  if (groups.size() > 1) {
    // Those that wait for their GPUs are held up alike, wherever their hosts
    // have got to.
    std::size_t on_gpus = 0;
    const RanksAt* in_collective = nullptr;
    for (const RanksAt& group : groups) {
      if (group.position.on_gpu) {
        on_gpus += group.ranks.size();
      } else {
        in_collective = &group;
      }
    }
    const bool is_stray =
        in_collective != nullptr && 2 * on_gpus > search.job.ranks.size();
    const RanksAt& fewest = is_stray ? *in_collective : groups.back();
    const bool blames =
        is_stray || fewest.ranks.size() < groups[0].ranks.size();
    return finding_of(search, {Hang::Shape::kDifferentCalls, groups, fewest},
                      blames);
  }
  return finding_of(
      search,
      {Hang::Shape::kSameCall, groups, groups[0], missing_ranks(search)},
      false);
}

}  // namespace

bool find_standstill(HangSearch& search) {
  std::vector<Position> positions;
  Nanos shortest = std::numeric_limits<Nanos>::max();
  for (const Rank& rank : search.job.ranks) {
    if (is_gone(search, rank)) {
      positions.push_back({Position::Kind::kGone});
      continue;
    }
    const Stay stay = last_stay(search, rank);
    if (stay.duration() < (stay.is_whole ? kMinStandstill
                                         : std::max(kMinLateStandstill,
                                                    kMinRatioToEarlierWait *
                                                        stay.earlier_wait)) ||
        !is_well_sampled(search, rank, stay)) {
      return false;
    }
    shortest = std::min(shortest, stay.duration());
    search.since[rank.process] = stay.start;
    std::map<Position, Nanos> times;
    for (const Moment& moment : stay.moments) {
      times[search.evidence.position(moment)] += moment.duration();
    }
    positions.push_back(largest(times).first);
  }
  if (search.since.empty() || gpus_worked(search)) return false;
  search.standstill = shortest;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    search.job.ranks[i].position = positions[i];
  }
  // Most ranks are unlikely to enter an endless loop together, so a majority
  // that seems to run is spinning in the driver.
  const auto may_spin = [&search](const Rank& rank) {
    return may_spin_in_cuda(search, rank);
  };
  if (2 * std::ranges::count_if(search.job.ranks, may_spin) >
      std::ssize(search.job.ranks)) {
    for (Rank& rank : search.job.ranks) {
      if (may_spin(rank)) {
        rank.position = {.kind = Position::Kind::kProbablyGpu,
                         .place = rank.position.place,
                         .on_gpu = true};
      }
    }
  }
  return true;
}

std::vector<Finding> hangs_by_stacks(HangSearch& search, bool stands_still) {
  const auto is_instant = [&](const Rank& rank) {
    return rank.span < kMinStandstill && !rank.moments.empty() &&
           std::ranges::all_of(rank.moments, [&](const Moment& moment) {
             return search.evidence.position(moment) == rank.position;
           });
  };
  if (!stands_still && !std::ranges::all_of(search.job.ranks, is_instant)) {
    return {};
  }
  std::vector<RanksAt> waiting;
  std::vector<RanksAt> stuck;
  std::size_t stuck_count = 0;
  for (RanksAt& group : group_by_position(search.job)) {
    if (!group.position.waits()) stuck_count += group.ranks.size();
    (group.position.waits() ? waiting : stuck).push_back(std::move(group));
  }
  if (waiting.empty()) return {};
  if (search.standstill == 0 &&
      (stuck.empty() || 2 * stuck_count > search.job.ranks.size() ||
       !std::ranges::all_of(search.job.ranks, [&](const Rank& rank) {
         return rank.position.waits() || looks_stuck(search, rank);
       }))) {
    return {};
  }
  std::vector<Finding> findings;
  if (stuck.empty()) {
    if (auto finding = all_waiting(search, waiting)) {
      findings.push_back(*finding);
    }
  }
  stuck.resize(std::min(stuck.size(), kMaxHangFindings));
  for (const RanksAt& group : stuck) {
    findings.push_back(stuck_ranks(search, group, waiting));
  }
  return findings;
}

}  // namespace gpuprof::analysis
