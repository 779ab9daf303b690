#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/profile/traces/backward_waits.h"
#include "lib/profile/traces/limits.h"
#include "lib/profile/traces/names.h"
#include "lib/profile/traces/nesting.h"
#include "lib/profile/traces/times.h"

namespace gpuprof::profile::traces {
namespace {

// Where a call was made, and so where its work on the GPU comes from.
struct Origin {
  std::uint32_t thread = 0;
  StackId stack = profile::kEmptyStack;
  std::uint32_t correlation = 0;  // As in profile::Event.
};

struct Call {
  Nanos start;
  Nanos end;
  std::uint64_t correlation;
  profile::FrameId frame;
  StackId callers;
};

struct CollectiveCall {
  Nanos start;
  Nanos end;
  std::uint32_t thread;
  StackId stack;
  const TracedCollective* collective;
};

struct Launch {
  std::uint64_t correlation;
  Origin origin;
};

// Each list is emptied as the next is filled, to keep the peak of memory low.
class Loader {
 public:
  Loader(Trace trace, const profile::LoadOptions& options,
         profile::Profile& profile)
      : trace_(std::move(trace)), options_(options), profile_(profile) {}

  void load(const std::string& name);

 private:
  using CellKey = std::array<std::uint32_t, 3>;
  struct CellHash {
    std::size_t operator()(const CellKey& key) const {
      return hash_of(key[0], key[1], key[2]);
    }
  };
  struct Host {
    std::size_t process;
    BackwardWaits waits;
    std::size_t events = 0;
    std::map<std::uint32_t, std::deque<Call>> calls = {};  // By thread.
    std::vector<CollectiveCall> collectives = {};
  };

  Host& host_of(const std::string& pid);
  std::uint32_t add_thread(std::size_t process, int tid, std::string name);
  void nest(HostThread& thread);
  void add_span(std::uint32_t thread, Nanos start, Nanos end, StackId stack);
  StackId stack_at(const CallSite& site);
  std::uint32_t call_type(profile::FrameId frame);
  void add_calls(Host& host);
  void add_collectives(Host& host);
  Origin origin_of(std::uint64_t correlation);
  void add_gpu_events();
  Origin unseen_launch();
  bool add_event(Origin origin, std::uint32_t type, Nanos start, Nanos end,
                 std::uint64_t bytes);
  void add_notices(const std::string& name);

  Trace trace_;
  const profile::LoadOptions& options_;
  profile::Profile& profile_;
  Nester nester_{profile_.stacks, trace_.call_sites};
  std::map<std::string, Host> hosts_;  // By pid.
  std::unordered_map<CellKey, std::uint32_t, CellHash> cells_;
  std::unordered_map<CellKey, std::uint32_t, CellHash> event_cells_;
  std::deque<Launch> launches_;
  std::unordered_map<profile::FrameId, std::uint32_t> call_types_;
  std::optional<Origin> unseen_launch_;
  std::uint32_t state_ = 0;
};

void Loader::load(const std::string& name) {
  const Window window = rebase_times(trace_);
  profile_.captures.push_back(
      {.start_realtime = window.start_realtime,
       .duration = window.duration,
       .is_trace = true,
       .is_incomplete =
           trace_.is_cut || trace_.damaged_events > trace_.kept_events / 100});
  profile_.duration = std::max(profile_.duration, window.duration);
  if (profile_.start_realtime == 0) {
    profile_.start_realtime = window.start_realtime;
  }
  std::vector<profile::State>& states = profile_.states;
  state_ = std::ranges::find(states, profile::State{}) - states.begin();
  if (state_ == states.size()) states.emplace_back();

  for (HostThread& thread : trace_.threads) nest(thread);
  for (auto& [pid, host] : hosts_) {
    add_calls(host);
    if (options_.timeline && !host.collectives.empty()) add_collectives(host);
  }
  add_gpu_events();
  add_notices(name);
}

Loader::Host& Loader::host_of(const std::string& pid) {
  const auto [entry, added] = hosts_.try_emplace(
      pid, Host{profile_.processes.size(), BackwardWaits(profile_.stacks)});
  if (!added) return entry->second;
  profile::Process& process = profile_.processes.emplace_back();
  process.host = trace_.host;
  process.pid = process.namespace_pid = parse_integer<int>(pid).value_or(0);
  const ProcessFacts& facts = trace_.processes[pid];
  process.rank = facts.rank ? facts.rank : trace_.distributed.rank;
  process.capture = profile_.captures.size() - 1;
  if (!facts.name.empty()) process.command = {facts.name};
  return entry->second;
}

std::uint32_t Loader::add_thread(std::size_t process, int tid,
                                 std::string name) {
  profile_.threads.push_back({process, tid, tid, std::move(name)});
  profile_.timeline.spans.resize(profile_.threads.size());
  return profile_.threads.size() - 1;
}

void Loader::nest(HostThread& thread) {
  Host& host = host_of(thread.pid);
  host.events += thread.events.size();
  const std::uint32_t index = add_thread(
      host.process, parse_integer<int>(thread.tid).value_or(0), thread.name);

  Nanos in_collective_until = -1;
  const auto begin = [&](const HostEvent& event, StackId callers) {
    if (event.category != Category::kCall && event.correlation != 0) {
      // NCCL describes a collective twice, and the outer event tells more.
      const TracedCollective& found = trace_.collectives[event.correlation - 1];
      if (!found.has_kernels || event.start >= in_collective_until) {
        host.collectives.push_back(
            {event.start, event.end, index, callers, &found});
        in_collective_until = found.has_kernels ? event.end : -1;
      }
    }
    if (event.category == Category::kPython) host.waits.note(event, callers);
    if (event.category == Category::kCall) {
      if (thread.is_sampled || callers == profile::kEmptyStack) {
        callers = stack_at(trace_.call_sites[event.call_site]);
      }
      host.calls[index].push_back(
          {event.start, event.end, event.correlation, event.frame, callers});
    }
  };
  const auto span = [&](Nanos start, Nanos end, StackId stack) {
    add_span(index, start, end, stack);
  };
  nester_.nest(std::move(thread.events), {span, begin});
}

void Loader::add_span(std::uint32_t thread, Nanos start, Nanos end,
                      StackId stack) {
  start = std::max(start, options_.range.from);
  end = std::min(end, options_.range.to);
  if (start >= end) return;
  const auto [entry, added] =
      cells_.try_emplace({thread, stack, state_}, profile_.cells.size());
  if (added) profile_.cells.push_back({thread, stack, state_});
  profile_.cells[entry->second].time_ns += end - start;
  if (!options_.timeline) return;
  std::vector<profile::Span>& spans = profile_.timeline.spans[thread];
  if (!spans.empty() && spans.back().cell == entry->second &&
      spans.back().end == start) {
    spans.back().end = end;
  } else {
    spans.push_back({start, end, entry->second});
  }
}

StackId Loader::stack_at(const CallSite& site) {
  if (site.function.empty()) return profile::kEmptyStack;
  return profile_.stacks.push(
      profile::kEmptyStack,
      profile_.stacks.intern({.kind = profile::Frame::Kind::kPython,
                              .name = site.function,
                              .qualified_name = site.function,
                              .file = site.file,
                              .line = site.line}));
}

std::uint32_t Loader::call_type(profile::FrameId frame) {
  const auto [entry, added] =
      call_types_.try_emplace(frame, profile_.event_types.size());
  if (added) {
    EventType& type = profile_.event_types.emplace_back();
    type.source = profile::Source::kCall;
    type.kind = call_kind(profile_.stacks.frame(frame).name);
    type.frame = frame;
  }
  return entry->second;
}

void Loader::add_calls(Host& host) {
  for (auto& [thread, calls] : host.calls) {
    profile_.processes[host.process].cuda = true;
    Origin origin;
    Nanos outer_end = -1;
    for (; !calls.empty(); calls.pop_front()) {
      const Call& call = calls.front();
      // The runtime's own call of the driver counts as a part of the runtime's.
      if (call.start >= outer_end || call.end > outer_end) {
        outer_end = call.end;
        origin = {thread, host.waits.complete(call.callers, call.start),
                  static_cast<std::uint32_t>(call.correlation)};
        add_event(origin, call_type(call.frame), call.start, call.end, 0);
      }
      if (call.correlation != 0) {
        launches_.push_back({call.correlation, origin});
      }
    }
  }
}

void Loader::add_collectives(Host& host) {
  Distributed& all = profile_.distributed;
  const std::vector<DistributedInfo::Group>& groups = trace_.distributed.groups;
  for (const DistributedInfo::Group& group : groups) {
    all.memberships[host.process].push_back(
        all.intern(group.name, group.ranks));
  }
  std::ranges::stable_sort(host.collectives, {}, &CollectiveCall::start);
  std::map<std::tuple<std::uint32_t, StackId, Operation, std::uint32_t,
                      std::string_view>,
           std::uint32_t>
      cells;
  for (const CollectiveCall& call : host.collectives) {
    if (call.start < options_.range.from || call.start >= options_.range.to) {
      continue;
    }
    const TracedCollective& traced = *call.collective;
    // An annotation names no group, but the job may have only one.
    const std::uint32_t group =
        traced.group.empty() && groups.size() == 1
            ? all.group_of(host.process, groups[0].name, groups[0].description)
            : all.group_of(host.process, traced.group,
                           traced.group_description);
    const StackId stack = host.waits.complete(call.stack, call.start);
    const auto [entry, added] = cells.try_emplace(
        {call.thread, stack, traced.operation, group, traced.dtype},
        all.cells.size());
    if (added) {
      all.cells.push_back({.thread = call.thread,
                           .stack = stack,
                           .operation = traced.operation,
                           .group = group,
                           .dtype = std::string(traced.dtype),
                           .has_kernels = traced.has_kernels});
    }
    all.collectives.push_back({call.start, call.end - call.start,
                               traced.has_kernels ? Collective::Timing::kOfCall
                                                  : Collective::Timing::kOfWork,
                               traced.bytes, traced.sequence, entry->second});
  }
}

Origin Loader::origin_of(std::uint64_t correlation) {
  const auto launch = std::ranges::lower_bound(launches_, correlation, {},
                                               &Launch::correlation);
  if (launch != launches_.end() && launch->correlation == correlation) {
    return launch->origin;
  }
  Origin origin = unseen_launch();
  origin.correlation = static_cast<std::uint32_t>(correlation);
  return origin;
}

// A trace does not say which process caused a GPU's events, but it nearly
// always covers only one.
Origin Loader::unseen_launch() {
  if (unseen_launch_) return *unseen_launch_;
  if (hosts_.empty()) host_of("");
  const auto busiest = std::ranges::max_element(
      hosts_, {}, [](const auto& entry) { return entry.second.events; });
  return unseen_launch_.emplace(
      Origin{add_thread(busiest->second.process, 0, "[unknown]"),
             profile_.stacks.push(
                 profile::kEmptyStack,
                 profile_.stacks.intern(
                     {.name = std::string(capture::kLaunchNotSeen)}))});
}

void Loader::add_gpu_events() {
  const std::size_t first_type = profile_.event_types.size();
  std::vector<profile::Work> work;
  for (const EventType& type : trace_.gpu_types) {
    profile_.event_types.push_back(type);
    work.push_back(type.kind == EventType::Kind::kKernel
                       ? profile_.stacks.frame(type.frame).traits.work
                       : profile::Work::kMemory);
  }

  std::map<std::pair<std::size_t, std::uint32_t>,
           std::vector<profile::Interval>>
      devices;
  // They come in sorted runs, a thread each, which is quicksort's worst case.
  std::ranges::stable_sort(launches_, {}, &Launch::correlation);
  for (auto& left = trace_.gpu_events; !left.empty(); left.pop_front()) {
    const GpuEvent& event = left.front();
    const Origin origin = origin_of(event.correlation);
    if (add_event(origin, first_type + event.type, event.start, event.end,
                  event.bytes)) {
      devices[{profile_.threads[origin.thread].process,
               trace_.gpu_types[event.type].device}]
          .push_back({event.start, event.end - event.start, work[event.type]});
    }
  }
  for (auto& [key, intervals] : devices) {
    profile::Gpu& gpu = profile_.gpus.emplace_back();
    std::tie(gpu.process, gpu.ordinal) = key;
    gpu.name = trace_.device_names[key.second];
    gpu.time = profile::divide_time(std::move(intervals));
    profile_.processes[gpu.process].cuda = true;
  }
}

// Returns whether the event is in range.
bool Loader::add_event(Origin origin, std::uint32_t type, Nanos start,
                       Nanos end, std::uint64_t bytes) {
  if (start < options_.range.from || start >= options_.range.to) return false;
  const auto [entry, added] = event_cells_.try_emplace(
      {origin.thread, origin.stack, type}, profile_.events.size());
  if (added) {
    profile_.events.push_back(
        {origin.thread,
         profile_.stacks.push(origin.stack, profile_.event_types[type].frame),
         type});
  }
  profile::EventCell& cell = profile_.events[entry->second];
  ++cell.count;
  cell.time_ns += end - start;
  cell.bytes += bytes;
  if (options_.timeline) {
    profile_.timeline.events.push_back(
        {start, end - start, entry->second, origin.correlation});
  }
  return true;
}

void Loader::add_notices(const std::string& name) {
  std::vector<profile::Notice>& notices = profile_.notices;
  notices.insert(notices.end(), trace_.notices.begin(), trace_.notices.end());
  if (trace_.damaged_events > 0) {
    notices.push_back({fmt::format(
        "{} has events that are damaged or lack a sound time; {} left out",
        name, trace_.damaged_events)});
  }
  if (nester_.too_deep() > 0) {
    notices.push_back({fmt::format(
        "{} has stacks deeper than the limit of {}; they end in {}", name,
        kMaxStackDepth, capture::kTruncated)});
  }
  if (nester_.tangled() > 0) {
    notices.push_back({fmt::format(
        "{} has events that overlap without nesting; {} were ended early", name,
        nester_.tangled())});
  }
}

}  // namespace

void add_trace(Trace trace, const std::string& name,
               const profile::LoadOptions& options, profile::Profile& profile) {
  Loader(std::move(trace), options, profile).load(name);
}

}  // namespace gpuprof::profile::traces
