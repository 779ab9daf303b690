#include "lib/analysis/time/data_loader.h"

#include "lib/analysis/usage/cpu_use.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

using Bottleneck = DataLoaderWait::Bottleneck;

// The main thread of each.
std::vector<std::uint32_t> workers_of(const Evidence& evidence,
                                      std::size_t process) {
  const Profile& profile = evidence.profile();
  std::vector<std::uint32_t> threads;
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const Process& worker = profile.processes[i];
    if (!is_worker_of(profile, worker, profile.processes[process])) continue;
    for (const std::uint32_t thread : evidence.threads(i)) {
      if (profile.threads[thread].tid == worker.pid) threads.push_back(thread);
    }
  }
  return threads;
}

bool is_blocked(const Profile& profile, const Span& span) {
  return profile.states[profile.cells[span.cell].state].activity ==
         Activity::kBlocked;
}

struct LoaderWorkers {
  std::size_t count = 0;
  Nanos starting = 0;  // Before their loops, as in importing PyTorch again.
  // These are of the workers that loaded at all, since those of a second loader
  // may be resting.
  Nanos in_loop = 0;
  Nanos fetching = 0;
  Nanos blocked = 0;  // While fetching.
  std::map<const Frame*, Nanos> lines = {};
  const Frame* stuck_at = nullptr;  // Where one has slept all along.
};

// Calls that return at once to the same line look the same in samples, but take
// CPU time.
bool is_stuck_fetching(const Evidence& evidence, std::uint32_t thread) {
  const Profile& profile = evidence.profile();
  const auto& readings =
      profile.processes[profile.threads[thread].process].usage.readings;
  const std::span<const Span> spans = evidence.spans(thread);
  return !spans.empty() && !readings.empty() && readings.back().cpu == 0 &&
         readings.back().time - readings.front().time >= kSecond &&
         evidence.facts(spans.front()).loader == LoaderPart::kFetching &&
         std::ranges::all_of(spans, [&](const Span& span) {
           return span.cell == spans.front().cell && is_blocked(profile, span);
         });
}

LoaderWorkers loader_workers(const Evidence& evidence, std::size_t process) {
  LoaderWorkers workers;
  Nanos resting = 0;
  for (const std::uint32_t thread : workers_of(evidence, process)) {
    ++workers.count;
    if (is_stuck_fetching(evidence, thread)) {
      workers.stuck_at = evidence.facts(evidence.spans(thread).front()).place;
    }
    Nanos in_loop = 0;
    const Nanos fetched_before = workers.fetching;
    for (const Span& span : evidence.spans(thread)) {
      const StackFacts& facts = evidence.facts(span);
      const Nanos duration = span.end - span.start;
      if (facts.in_worker_loop) in_loop += duration;
      if (in_loop == 0) workers.starting += duration;
      if (!facts.in_worker_loop || facts.loader != LoaderPart::kFetching) {
        continue;
      }
      workers.lines[facts.place] += duration;
      workers.fetching += duration;
      if (is_blocked(evidence.profile(), span)) workers.blocked += duration;
    }
    (workers.fetching > fetched_before ? workers.in_loop : resting) += in_loop;
  }
  if (workers.in_loop == 0) workers.in_loop = resting;
  return workers;
}

// The share of its time in which the thread that pins batches was busy. It
// receives them in place of the consumer.
double pinning_share(const Evidence& evidence, std::size_t process) {
  double most = 0;
  for (const std::uint32_t thread : evidence.threads(process)) {
    Nanos busy = 0;
    Nanos all = 1;
    for (const Span& span : evidence.spans(thread)) {
      const StackFacts& facts = evidence.facts(span);
      all += span.end - span.start;
      if (facts.in_pinning_loop && facts.loader == LoaderPart::kReceiving) {
        busy += span.end - span.start;
      }
    }
    most = std::max(most, to_seconds(busy) / to_seconds(all));
  }
  return most;
}

// Whether the consumer's own loading is mostly waiting, as for a disk.
bool fetching_blocks(const Evidence& evidence, std::size_t process) {
  Nanos balance = 0;
  for (const std::uint32_t thread : evidence.threads(process)) {
    for (const Span& span : evidence.spans(thread)) {
      if (evidence.facts(span).loader != LoaderPart::kFetching) continue;
      balance += (is_blocked(evidence.profile(), span) ? 1 : -1) *
                 (span.end - span.start);
    }
  }
  return balance > 0;
}

Loss part_of(const Loss& loss, LoaderPart part) {
  Loss result = loss;
  std::erase_if(result.charges, [part](const auto& entry) {
    return entry.first.loader != part;
  });
  result.time = 0;
  for (const auto& [blame, time] : result.charges) result.time += time;
  return result;
}

// Where the consumer itself is the bottleneck.
const Frame* in_consumer(const Loss& part, Bottleneck bottleneck,
                         DataLoaderWait& wait) {
  wait.bottleneck = bottleneck;
  wait.bottleneck_time = part.time;
  const auto [line, time] = part.top(&Blame::source);
  if (time <= part.time / 10) return wait.waits_at;
  wait.at_place = time;
  return line;
}

const Frame* in_workers(const LoaderWorkers& workers, double pinning,
                        DataLoaderWait& wait) {
  constexpr double kBusy = 0.5;
  wait.workers = workers.count;
  wait.workers_busy = workers.in_loop == 0 ? 0
                                           : to_seconds(workers.fetching) /
                                                 to_seconds(workers.in_loop);
  wait.loading_blocks = 2 * workers.blocked > workers.fetching;
  wait.bottleneck_time = workers.fetching;
  // Unless another worker is loading, which may be the one that is waited for.
  if (workers.stuck_at != nullptr && workers.blocked == workers.fetching) {
    wait.bottleneck = Bottleneck::kStuckWorker;
    wait.at_place = workers.lines.at(workers.stuck_at);
    return workers.stuck_at;
  }
  if (workers.count == 0) {
    wait.bottleneck = Bottleneck::kWorkersNotSeen;
  } else if (wait.workers_busy >= kBusy) {
    wait.bottleneck = Bottleneck::kBusyWorkers;
  } else {
    wait.bottleneck = pinning >= kBusy ? Bottleneck::kPinningThread
                                       : Bottleneck::kIdleWorkers;
  }
  // Batches come in order, so one slow sample leaves the other workers idle.
  const bool names_line =
      wait.bottleneck == Bottleneck::kBusyWorkers ||
      (wait.bottleneck == Bottleneck::kIdleWorkers &&
       workers.fetching >= wait.waiting / 2 && workers.fetching > 0);
  if (!names_line) return wait.waits_at;
  const auto [line, time] = largest(workers.lines);
  wait.at_place = time;
  return line;
}

}  // namespace

Finding data_loader_wait(const Loss& loss, const Evidence& evidence) {
  DataLoaderWait wait{loss.loser(), loss.top(&Blame::place).first};
  wait.spare_cpus = spare_cpus(evidence.profile(),
                               evidence.profile().processes[loss.process]);
  wait.is_of_trace =
      evidence.profile()
          .captures[evidence.profile().processes[loss.process].capture]
          .is_trace;
  wait.waiting = part_of(loss, LoaderPart::kWaiting).time;
  const LoaderWorkers workers = loader_workers(evidence, loss.process);
  const Nanos restarting = part_of(loss, LoaderPart::kStarting).time;
  if (workers.count > 0 &&
      (workers.starting > std::max(workers.fetching, wait.waiting) / 4 ||
       restarting > loss.time / 4)) {
    wait.slow_start = {workers.count, workers.starting + restarting};
  }

  std::pair<Loss, Bottleneck> busiest;
  for (const auto& [part, bottleneck] :
       {std::pair(LoaderPart::kFetching, Bottleneck::kNoWorkers),
        {LoaderPart::kSampling, Bottleneck::kSampler},
        {LoaderPart::kReceiving, Bottleneck::kReceiving}}) {
    Loss of_part = part_of(loss, part);
    if (of_part.time > busiest.first.time) {
      busiest = {std::move(of_part), bottleneck};
    }
  }
  // A hand-over needs the worker too, and drags on where that is short of a
  // CPU.
  if (busiest.second == Bottleneck::kReceiving &&
      workers.fetching > workers.in_loop / 4 * 3) {
    busiest = {};
  }
  const Frame* place = nullptr;
  if (busiest.first.time >
      (workers.count == 0 && busiest.second == Bottleneck::kNoWorkers
           ? 0
           : wait.waiting + restarting)) {
    place = in_consumer(busiest.first, busiest.second, wait);
    wait.workers = workers.count;
    wait.loading_blocks = fetching_blocks(evidence, loss.process);
  } else {
    place = in_workers(workers, pinning_share(evidence, loss.process), wait);
  }
  return {wait, place};
}

const Frame* slowest_worker_line(const Evidence& evidence, std::size_t process,
                                 Nanos from, Nanos to) {
  std::map<std::pair<std::uint32_t, const Frame*>, Nanos> times;
  for (const std::uint32_t thread : workers_of(evidence, process)) {
    for (const Span& span : evidence.spans(thread)) {
      const StackFacts& facts = evidence.facts(span);
      if (span.end <= from || span.start >= to ||
          facts.loader != LoaderPart::kFetching) {
        continue;
      }
      times[{thread, facts.place}] +=
          std::min(to, span.end) - std::max(from, span.start);
    }
  }
  return times.empty() || largest(times).second < (to - from) / 2
             ? nullptr
             : largest(times).first.second;
}

}  // namespace gpuprof::analysis
