#include "lib/analysis/time/gpu/idle_time.h"

#include <cmath>
#include <deque>

namespace gpuprof::analysis {
namespace {

// A host that launches at least this often is doing little else.
constexpr Nanos kLaunchPeriod = 500 * kMicrosecond;

// About so much work fits in a GPU's queue, which bounds how far the host can
// run ahead.
constexpr std::size_t kQueueDepth = 1024;
// Below this size a copy's cost is its latency, which pinning does not change.
constexpr std::uint64_t kLargeCopy = 256 << 10;
// A host that lost its CPU may notice the end of a wait this late.
constexpr Nanos kLongestWakeUp = 50 * kMillisecond;

bool is_large_copy(const EventCell& cell) {
  return cell.count > 0 && cell.bytes / cell.count >= kLargeCopy;
}

bool is_large_upload(const Profile& profile, const EventCell& cell) {
  return is_large_copy(cell) &&
         frameworks::is_upload_from_pageable_memory(
             profile.stacks.frame(profile.event_types[cell.type].frame).name);
}

// The host's side of one process.
struct Calls {
  struct Launch {
    std::uint32_t correlation;
    Nanos end;
  };
  std::vector<Launch> launches;  // By correlation.
  std::vector<Event> waits;      // By their ends.
  // A call that copies into pageable memory, or much out of it, waits, whatever
  // its name says.
  std::vector<Event> async_copy_calls;
  std::vector<std::uint32_t> pageable_copies;  // Their correlations.

  const Launch* launch_of(const Event& work) const {
    const auto found = std::ranges::lower_bound(launches, work.correlation, {},
                                                &Launch::correlation);
    return found != launches.end() && found->correlation == work.correlation
               ? &*found
               : nullptr;
  }
};

// Gaps are mostly far shorter than the time between samples. So the gaps that
// would be charged alike form a group, and the samples that fell in any of them
// divide its measured time.
struct GapGroup {
  Nanos time = 0;
  Charges seen;
  Nanos seen_weight = 0;
};

class GapSweep {
 public:
  GapSweep(const Evidence& evidence, const Calls& calls, IdleTime& result)
      : evidence_(evidence), calls_(calls), result_(result) {}

  // `uploads` is by cell, and null for any but large uploads.
  void sweep(std::span<const Event> work,
             std::span<IdleTime::Uploads* const> uploads);

 private:
  // How much further ahead of the GPU the host would be, had it not waited.
  struct Lead {
    const Frame* place = nullptr;
    Nanos time = 0;
    std::size_t work = 0;  // How much the GPU had done by then.
  };

  void add_gap(const Event& before, const Event& after);
  bool charge_unrecorded_work(Nanos from, const Event& after);
  const Event* note_waits(Nanos until, Nanos gap_start);
  Nanos charge_leads(std::uint32_t thread, Nanos from, Nanos to);
  bool is_waited_for(const Event& work, Nanos launched) const;
  void add(const Blame& blame, std::uint32_t thread, Nanos from, Nanos to);
  void divide(const Blame& blame, const GapGroup& group);
  Cause cause_of_wait(const Frame* place) const {
    return result_.uploads.contains(place) ? Cause::kTransfer : Cause::kSync;
  }

  const Evidence& evidence_;
  const Calls& calls_;
  IdleTime& result_;
  std::map<Blame, GapGroup> groups_;
  std::size_t next_wait_ = 0;
  std::size_t work_done_ = 0;
  std::deque<Lead> leads_;  // The oldest first.
};

void GapSweep::sweep(std::span<const Event> work,
                     std::span<IdleTime::Uploads* const> uploads) {
  const Event* latest = &work.front();
  for (const Event& event : work) {
    if (event.start > latest->end()) add_gap(*latest, event);
    if (uploads[event.cell] != nullptr) {
      const Nanos end = &event == &work.back()
                            ? event.end()
                            : std::min(event.end(), (&event)[1].start);
      uploads[event.cell]->exposed +=
          std::max<Nanos>(0, end - std::max(event.start, latest->end()));
    }
    if (event.end() > latest->end()) latest = &event;
    ++work_done_;
  }
  for (const auto& [blame, group] : groups_) divide(blame, group);
}

// A host that goes on waiting for a GPU with no work waits for work that the
// capture lacks. Returns whether that explains the gap.
bool GapSweep::charge_unrecorded_work(Nanos from, const Event& after) {
  if (after.start - from < kLongestWakeUp ||
      is_large_copy(evidence_.profile().events[after.cell])) {
    return false;
  }
  for (auto wait = std::ranges::upper_bound(calls_.waits, from + kLongestWakeUp,
                                            {}, &Event::end);
       wait != calls_.waits.end() && wait->start < after.start; ++wait) {
    const Nanos begin = std::max(from, wait->start);
    const Nanos end = std::min(after.start, wait->end());
    const Frame* place = evidence_.facts(*wait).place;
    if (end - begin < std::max(kLongestWakeUp, (after.start - from) / 10 * 9) ||
        result_.uploads.contains(place)) {
      continue;
    }
    result_.charges[{Cause::kUnrecordedWork, place}] += after.start - from;
    return true;
  }
  return false;
}

// Takes in the host's waits that ended by `until`. Returns the longest of those
// that ended in the gap, if any.
const Event* GapSweep::note_waits(Nanos until, Nanos gap_start) {
  const Event* longest = nullptr;
  for (; next_wait_ < calls_.waits.size() &&
         calls_.waits[next_wait_].end() <= until;
       ++next_wait_) {
    const Event& wait = calls_.waits[next_wait_];
    // One that left work in the queue has cost nothing. The two clocks may
    // differ a little.
    if (wait.end() < gap_start - 20 * kMicrosecond) continue;
    const Nanos waited = std::min(wait.end(), gap_start) - wait.start;
    if (waited > 0) {
      leads_.push_back({evidence_.facts(wait).place, waited, work_done_});
    }
    if (longest == nullptr || wait.start < longest->start) longest = &wait;
  }
  return longest;
}

// Charges a gap to the waits before it, as far as the host would have got
// through it in their time. Returns where the rest of the gap begins.
Nanos GapSweep::charge_leads(std::uint32_t thread, Nanos from, Nanos to) {
  while (!leads_.empty() && from < to) {
    Lead& lead = leads_.front();
    const bool has_lapsed = lead.work + kQueueDepth < work_done_;
    const Nanos exposed = has_lapsed ? 0 : std::min(lead.time, to - from);
    if (exposed > 0) {
      add({cause_of_wait(lead.place), lead.place}, thread, from,
          from + exposed);
    }
    from += exposed;
    lead.time -= exposed;
    if (has_lapsed || lead.time == 0) leads_.pop_front();
  }
  return from;
}

// Whether the work is a copy that its own line then waits for, as in .item().
bool GapSweep::is_waited_for(const Event& work, Nanos launched) const {
  if (next_wait_ == calls_.waits.size()) return false;
  const Profile& profile = evidence_.profile();
  const Event& wait = calls_.waits[next_wait_];
  return profile.event_types[profile.events[work.cell].type].kind ==
             EventType::Kind::kCopy &&
         wait.start < launched + kLaunchPeriod &&
         evidence_.facts(wait).place == evidence_.facts(work).place;
}

void GapSweep::add_gap(const Event& before, const Event& after) {
  Nanos from = before.end();
  const Nanos to = after.start;
  if (charge_unrecorded_work(from, after)) return;
  const Calls::Launch* launch = calls_.launch_of(after);
  if (launch == nullptr || launch->end <= from) {
    result_.charges[{launch == nullptr ? Cause::kUnknown : Cause::kQueued}] +=
        to - from;
    return;
  }
  const std::uint32_t thread = evidence_.profile().events[after.cell].thread;
  const Frame* place = evidence_.facts(after).place;
  const bool is_short = to - from <= kLaunchPeriod;
  const Event* wait = note_waits(to, from);
  const Blame waited{wait == nullptr
                         ? Cause::kUnknown
                         : cause_of_wait(evidence_.facts(*wait).place),
                     wait == nullptr ? nullptr : evidence_.facts(*wait).place};
  if (wait != nullptr) ++result_.counts[waited];

  from = charge_leads(thread, from, to);
  if (from == to) return;
  if (wait != nullptr && is_short) {
    add(waited, thread, from, to);
  } else if (is_short && is_waited_for(after, launch->end)) {
    add({cause_of_wait(place), place}, thread, from, to);
  } else if (to - before.start <= kLaunchPeriod) {
    ++result_.counts[{Cause::kLaunch, place}];
    result_.tiny_work += before.duration;
    add({Cause::kLaunch, place}, thread, from, to);
  } else {
    add({Cause::kUnknown, place}, thread, from, to);
  }
}

void GapSweep::add(const Blame& blame, std::uint32_t thread, Nanos from,
                   Nanos to) {
  GapGroup& group = groups_[blame];
  group.time += to - from;
  const Capture& capture = evidence_.capture_of(thread);
  if (capture.is_trace) {
    evidence_.charge(thread, from, to, group.seen);
    group.seen_weight += to - from;
    return;
  }
  // A sample shows one instant, though it stands for the time before it.
  for (auto tick = std::ranges::upper_bound(capture.ticks, from);
       tick != capture.ticks.end() && *tick <= to; ++tick) {
    group.seen_weight += evidence_.charge(thread, *tick - 1, *tick, group.seen);
  }
}

void GapSweep::divide(const Blame& blame, const GapGroup& group) {
  Nanos left = group.time;
  for (const auto& [seen, weight] : group.seen) {
    const bool is_plain =
        seen.cause == Cause::kPython || seen.cause == Cause::kGpuWait;
    const auto time = std::min<Nanos>(
        left, std::llround(static_cast<double>(group.time) *
                           static_cast<double>(weight) /
                           static_cast<double>(group.seen_weight)));
    if (blame.cause == Cause::kSync && seen.cause == Cause::kPython &&
        seen.place != nullptr) {
      result_.behind_syncs[blame.place][seen] += time;
    }
    if (is_plain && blame.cause != Cause::kUnknown) continue;
    Blame charged = seen;
    if (seen.cause == Cause::kGpuWait) {
      charged.cause = cause_of_wait(seen.place);
    }
    // An autograd thread has no lines of its own.
    if (charged.place == nullptr && is_plain) charged.place = blame.place;
    result_.charges[charged] += time;
    left -= time;
  }
  // The line that launched next is not where the time went.
  if (left > 0) {
    result_.charges[blame.cause == Cause::kUnknown ? Blame{} : blame] += left;
  }
}

// Where a call goes besides the launches, if anywhere.
std::vector<Event>* list_for(const EventType& type, std::string_view name,
                             Calls& calls) {
  if (type.kind == EventType::Kind::kSync) return &calls.waits;
  if (type.kind != EventType::Kind::kLaunch) return nullptr;
  const frameworks::ApiCall call = frameworks::api_call_of(name);
  return call == frameworks::ApiCall::kBlockingCopy ? &calls.waits
         : call == frameworks::ApiCall::kAsyncCopy  ? &calls.async_copy_calls
                                                    : nullptr;
}

// Adds them to the results, and returns where each cell's went, if anywhere.
std::vector<IdleTime::Uploads*> add_large_uploads(const Evidence& evidence,
                                                  std::span<IdleTime> results) {
  const Profile& profile = evidence.profile();
  std::map<std::pair<std::size_t, std::uint32_t>, IdleTime*> by_gpu;
  for (IdleTime& result : results) {
    by_gpu[{result.gpu->process, *result.gpu->ordinal}] = &result;
  }
  std::vector<IdleTime::Uploads*> uploads(profile.events.size());
  for (std::size_t i = 0; i < uploads.size(); ++i) {
    const EventCell& cell = profile.events[i];
    if (!is_large_upload(profile, cell)) continue;
    const auto found = by_gpu.find({profile.threads[cell.thread].process,
                                    profile.event_types[cell.type].device});
    if (found == by_gpu.end()) continue;
    uploads[i] = &found->second->uploads[evidence.facts(cell.stack).place];
    uploads[i]->count += cell.count;
    uploads[i]->bytes += cell.bytes;
  }
  return uploads;
}

}  // namespace

bool has_false_gaps(const Profile& profile, std::size_t process) {
  if (profile.captures[profile.processes[process].capture].is_incomplete) {
    return true;
  }
  const std::uint64_t dropped = profile.processes[process].dropped.gpu;
  if (dropped == 0) return false;
  std::uint64_t kept = 0;
  for (const Gpu& gpu : profile.gpus) {
    if (gpu.process == process) kept += gpu.time.events;
  }
  return dropped > kept / 100;
}

std::vector<IdleTime> idle_time(const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  std::map<std::size_t, Calls> calls;
  std::map<std::pair<std::size_t, std::uint32_t>, std::vector<Event>> work;
  std::vector<IdleTime> results;
  for (const Gpu* gpu : evidence.view().gpus()) {
    if (gpu->time.events == 0 || !gpu->ordinal) continue;
    results.push_back({gpu});
    calls[gpu->process];
    work[{gpu->process, *gpu->ordinal}].reserve(gpu->time.events);
  }

  // Where each cell's events go, so that an event costs no search.
  struct Route {
    std::vector<Event>* events = nullptr;
    std::vector<Calls::Launch>* launches = nullptr;
    std::vector<std::uint32_t>* pageable_copies = nullptr;
  };
  std::vector<Route> routes;
  for (const EventCell& cell : profile.events) {
    Route& route = routes.emplace_back();
    const EventType& type = profile.event_types[cell.type];
    const std::size_t process = profile.threads[cell.thread].process;
    const auto host = calls.find(process);
    if (host == calls.end()) continue;
    const std::string& name = profile.stacks.frame(type.frame).name;
    route.events = type.source == Source::kGpu
                       ? &work[{process, type.device}]
                       : list_for(type, name, host->second);
    if (type.kind == EventType::Kind::kCopy &&
        (frameworks::is_copy_to_pageable_memory(name) ||
         is_large_upload(profile, cell))) {
      route.pageable_copies = &host->second.pageable_copies;
    }
    if (type.kind == EventType::Kind::kLaunch) {
      route.launches = &host->second.launches;
    }
  }
  for (const Event& event : profile.timeline.events) {
    const Route& route = routes[event.cell];
    if (route.events != nullptr) route.events->push_back(event);
    if (route.pageable_copies != nullptr) {
      route.pageable_copies->push_back(event.correlation);
    }
    if (route.launches != nullptr) {
      route.launches->push_back({event.correlation, event.end()});
    }
  }

  for (auto& [process, host] : calls) {
    std::ranges::sort(host.pageable_copies);
    for (const Event& call : host.async_copy_calls) {
      if (std::ranges::binary_search(host.pageable_copies, call.correlation)) {
        host.waits.push_back(call);
      }
    }
    sort_by(host.launches, &Calls::Launch::correlation);
    sort_by(host.waits, &Event::end);
  }
  const auto uploads = add_large_uploads(evidence, results);
  for (IdleTime& result : results) {
    std::vector<Event> events =
        std::move(work[{result.gpu->process, *result.gpu->ordinal}]);
    sort_by(events, &Event::start);
    if (events.empty()) continue;
    GapSweep(evidence, calls[result.gpu->process], result)
        .sweep(events, uploads);
  }
  return results;
}

}  // namespace gpuprof::analysis
