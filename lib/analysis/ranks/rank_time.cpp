// How each rank's time divides into waiting for the others, and its own work.
#include <tuple>

#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {
namespace {

// A busy scheduler keeps a thread off its CPU for up to about this long, so the
// samples within such a time are one piece of evidence.
constexpr Nanos kMaxDeschedule = 100 * kMillisecond;

constexpr std::size_t kDifferencesKept = 3;
constexpr double kMinDifference = 0.02;

void note_lines(const RankEvidence& evidence, StackId stack, Rank& rank) {
  const Wait& wait = evidence.wait(stack);
  rank.lines.insert(evidence.place(stack));
  if (wait.kind == Wait::Kind::kPeer) {
    rank.exchanges.emplace(wait.name(), evidence.place(stack));
  }
}

void find_position(const RankEvidence& evidence, Rank& rank) {
  // Summed by cell first, since there are far fewer cells than moments.
  std::map<std::tuple<const Cell*, const Cell*, bool>, Nanos> by_cells;
  for (const Moment& moment : rank.moments) {
    by_cells[{moment.cell, moment.own_cell, moment.waits}] += moment.duration();
  }
  std::map<Position, Nanos> times;
  for (const auto& [key, time] : by_cells) {
    const auto& [cell, own_cell, waits] = key;
    const Moment moment{0, time, cell, own_cell, waits};
    times[evidence.position(moment)] += time;
    note_lines(evidence, evidence.line_stack(moment), rank);
  }
  if (!times.empty()) rank.position = largest(times).first;
}

void add_uses(const RankEvidence& evidence, const Charges& charges,
              Nanos max_deschedule, Rank& rank) {
  for (const auto& [blame, time] : charges) {
    rank.charges[blame] += time;
    Amount& amount = rank.uses[{blame.cause, evidence.common(blame.culprit())}];
    amount.share += rank.share(time);
    amount.variance +=
        rank.share(time) * rank.share(std::min(time, max_deschedule));
  }
}

// A trace without stacks shows gloo's collectives only on gloo's own threads.
Nanos traced_collectives(const RankEvidence& evidence, const Rank& rank) {
  std::vector<Interval> intervals;
  for (const std::uint32_t thread : evidence.evidence().threads(rank.process)) {
    for (const Span& span : evidence.evidence().spans(thread)) {
      const StackId stack = evidence.profile().cells[span.cell].stack;
      if (evidence.wait(stack).kind >= Wait::Kind::kSync) {
        intervals.push_back(
            {span.start, span.end - span.start, Work::kCommunication});
      }
    }
  }
  return divide_time(std::move(intervals)).communication;
}

void measure_thread(const RankEvidence& evidence, Rank& rank) {
  const Evidence& base = evidence.evidence();
  const std::span<const Span> spans = base.spans(rank.thread);
  if (spans.empty()) return;
  const bool is_trace = base.capture_of(rank.thread).is_trace;
  for (const Span& span : spans) rank.span += span.end - span.start;
  if (is_trace) rank.span = spans.back().end - spans.front().start;
  for (const Cell* cell : evidence.cells(rank.thread)) {
    rank.samples += cell->samples;
  }
  // Under --max-pause, one sample may stand for longer than that.
  const Nanos max_deschedule = std::max(
      kMaxDeschedule,
      rank.span / std::max<Nanos>(1, static_cast<Nanos>(rank.samples)));

  const auto place_of = [&](const Moment& moment) {
    return base.facts(evidence.line_stack(moment)).place;
  };
  for (auto moment = rank.moments.begin(); moment != rank.moments.end();) {
    if (moment->waits) {
      rank.waiting += moment->duration();
      if (evidence.wait(moment->cell->stack).kind == Wait::Kind::kPeer) {
        rank.waiting_for_peers += moment->duration();
      }
      ++moment;
      continue;
    }
    Charges charges;
    for (const Frame* place = place_of(*moment);
         moment != rank.moments.end() && !moment->waits &&
         place_of(*moment) == place;
         ++moment) {
      const bool has_own_line =
          evidence.line_stack(*moment) == moment->cell->stack;
      base.charge((has_own_line ? moment->cell : moment->own_cell)->thread,
                  moment->start, moment->end, charges);
    }
    add_uses(evidence, charges, max_deschedule, rank);
  }
  if (is_trace) {
    rank.waiting = std::min(rank.span, traced_collectives(evidence, rank));
  }
}

// The lines at which most ranks synchronize.
std::set<const Frame*> usual_syncs(const RankEvidence& evidence,
                                   const Job& job) {
  std::map<const Frame*, std::size_t> ranks;
  std::set<const Frame*> usual;
  for (const Rank& rank : job.ranks) {
    if (rank.gpu == nullptr) continue;
    for (const auto& [blame, count] : rank.gpu->counts) {
      const Frame* place = evidence.common(blame.place);
      if (blame.cause == Cause::kSync &&
          ++ranks[place] > job.ranks.size() / 2) {
        usual.insert(place);
      }
    }
  }
  return usual;
}

// A synchronization that all ranks make does not set one apart. What its host
// does after that may.
Charges idle_charges(const RankEvidence& evidence, const IdleTime& idle,
                     const std::set<const Frame*>& syncs) {
  Charges charges = idle.charges;
  for (const auto& [place, behind] : idle.behind_syncs) {
    if (!syncs.contains(evidence.common(place))) continue;
    Nanos& left = charges[{Cause::kSync, place}];
    for (const auto& [blame, time] : behind) {
      charges[blame] += std::min(left, time);
      left -= std::min(left, time);
    }
  }
  return charges;
}

// `span` is the longest of any rank's GPU: one that begins late was idle.
void measure_gpu(const RankEvidence& evidence, Nanos span,
                 const std::set<const Frame*>& syncs, Rank& rank) {
  const Profile& profile = evidence.profile();
  const Gpu& gpu = *rank.gpu->gpu;
  rank.span = span;
  rank.waiting = gpu.time.exposed_communication();
  add_uses(evidence, idle_charges(evidence, *rank.gpu, syncs), 0, rank);

  std::map<const Frame*, double> compute;
  double all_compute = 0;
  for (const EventCell* cell : evidence.events(rank.process)) {
    const EventType& type = profile.event_types[cell->type];
    if (type.source != Source::kGpu || type.device != gpu.ordinal) continue;
    note_lines(evidence, cell->stack, rank);
    const auto time = static_cast<Nanos>(cell->time_ns);
    const Work work = profile.stacks.frame(type.frame).traits.work;
    if (work == Work::kCompute) {
      compute[evidence.place(cell->stack)] += to_seconds(time);
      all_compute += to_seconds(time);
      rank.kernels += cell->count;
    } else if (work == Work::kCommunication &&
               evidence.wait(cell->stack).kind == Wait::Kind::kPeer) {
      rank.waiting_for_peers =
          std::min(rank.waiting,
                   rank.waiting_for_peers + std::clamp<Nanos>(time, 0, span));
    }
  }
  // Kernels on several streams overlap, so their sum may exceed the whole.
  for (const auto& [place, seconds] : compute) {
    if (seconds <= 0) continue;
    rank.uses[{Cause::kPython, place, true}].share =
        rank.share(gpu.time.compute) * seconds / all_compute;
  }
}

// Returns the longest span, or zero unless every rank's GPU communicates.
Nanos find_gpus(const Profile& profile, std::span<const IdleTime> idle,
                Job& job) {
  std::map<std::size_t, const IdleTime*> busiest;
  for (const IdleTime& one : idle) {
    if (one.gpu->time.communication == 0) continue;
    const IdleTime*& known = busiest[one.gpu->process];
    if (known == nullptr || one.gpu->time.events > known->gpu->time.events) {
      known = &one;
    }
  }
  if (!std::ranges::all_of(job.ranks, [&](const Rank& rank) {
        return busiest.contains(rank.process) &&
               !has_false_gaps(profile, rank.process);
      })) {
    return 0;
  }
  Nanos span = 0;
  for (Rank& rank : job.ranks) {
    rank.gpu = busiest[rank.process];
    span = std::max(span, rank.gpu->gpu->time.span);
  }
  return span;
}

}  // namespace

Uses usual_uses(std::span<const Rank* const> ranks) {
  std::map<Use, std::vector<Amount>> amounts;
  for (const Rank* rank : ranks) {
    for (const auto& [use, amount] : rank->uses) amounts[use].push_back(amount);
  }
  Uses usual;
  const std::size_t middle = ranks.size() / 2;
  for (auto& [use, all] : amounts) {
    if (all.size() <= middle) continue;
    std::ranges::sort(all, std::greater(), &Amount::share);
    usual[use] = all[middle];
  }
  return usual;
}

std::vector<Difference> differences_of(const Uses& uses, const Uses& usual) {
  std::vector<Difference> differences;
  for (const auto& [use, amount] : uses) {
    const auto found = usual.find(use);
    const Difference difference{use, amount.share,
                                found == usual.end() ? 0 : found->second.share};
    if (difference.excess() > 0) differences.push_back(difference);
  }
  // Ties too, so that the order does not follow addresses.
  const Frame none;
  const auto key = [&](const Difference& one) {
    return std::tuple<double, Cause, const Frame&>(
        -one.excess(), one.use.cause,
        one.use.place == nullptr ? none : *one.use.place);
  };
  std::ranges::sort(differences, {}, key);
  return differences;
}

void measure(const RankEvidence& evidence, std::span<const IdleTime> idle,
             Job& job) {
  const Nanos gpu_span = find_gpus(evidence.profile(), idle, job);
  const std::set<const Frame*> syncs = usual_syncs(evidence, job);
  std::vector<const Rank*> all;
  for (Rank& rank : job.ranks) {
    rank.moments = evidence.moments(rank.thread);
    find_position(evidence, rank);
    if (gpu_span > 0) {
      measure_gpu(evidence, gpu_span, syncs, rank);
    } else {
      measure_thread(evidence, rank);
    }
    all.push_back(&rank);
  }
  const Uses usual = usual_uses(all);
  for (Rank& rank : job.ranks) {
    for (const Difference& difference : differences_of(rank.uses, usual)) {
      if (rank.differences.size() == kDifferencesKept ||
          difference.excess() < kMinDifference) {
        break;
      }
      rank.differences.push_back(difference);
    }
  }
}

}  // namespace gpuprof::analysis
