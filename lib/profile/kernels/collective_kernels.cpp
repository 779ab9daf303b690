#include "lib/profile/kernels/collective_kernels.h"

#include <algorithm>
#include <set>

#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

// The calls of a batch share a kernel, which is launched right after the last.
constexpr Nanos kLongestBatchEnd = 50 * kMillisecond;

struct OfThread {
  // Indices in Timeline::events, and in Distributed::collectives.
  std::vector<std::uint32_t> kernels;
  std::vector<std::uint32_t> launches;
  std::vector<std::uint32_t> calls;
};

struct LaunchedKernel {
  Nanos launched;
  const Event* kernel;
};

class KernelMatcher {
 public:
  explicit KernelMatcher(Profile& profile)
      : profile_(profile),
        all_(profile.distributed),
        threads_(profile.threads.size()) {}

  void run();

 private:
  const EventType& type_of(const Event& event) const {
    return profile_.event_types[profile_.events[event.cell].type];
  }
  bool sort_by_thread();
  std::vector<LaunchedKernel> launched_kernels(OfThread& thread);
  void tie(OfThread& thread);
  bool is_of_backend(const Event& kernel) const;
  void give(const Event& kernel, Collective& collective);
  void add_alone(const Event& kernel);

  Profile& profile_;
  Distributed& all_;
  std::vector<OfThread> threads_;
  std::set<std::size_t> processes_with_calls_;
  std::map<std::uint32_t, std::uint32_t> cells_of_kernels_;
};

// Returns whether any kernel communicates.
bool KernelMatcher::sort_by_thread() {
  const StackTree& stacks = profile_.stacks;
  const auto origin = [&](const EventCell& cell) {
    return std::pair(cell.thread, stacks.caller(cell.stack));
  };
  std::vector<std::vector<std::uint32_t>*> lists(profile_.events.size());
  std::set<std::pair<std::uint32_t, StackId>> origins;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    const EventCell& cell = profile_.events[i];
    const EventType& type = profile_.event_types[cell.type];
    if (type.kind == EventType::Kind::kKernel &&
        stacks.frame(type.frame).traits.work == Work::kCommunication) {
      lists[i] = &threads_[cell.thread].kernels;
      origins.insert(origin(cell));
    }
  }
  if (origins.empty()) return false;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    const EventCell& cell = profile_.events[i];
    if (profile_.event_types[cell.type].kind == EventType::Kind::kLaunch &&
        origins.contains(origin(cell))) {
      lists[i] = &threads_[cell.thread].launches;
    }
  }
  std::uint32_t index = 0;
  for (const Event& event : profile_.timeline.events) {
    if (lists[event.cell] != nullptr) lists[event.cell]->push_back(index);
    ++index;
  }
  index = 0;
  for (const Collective& collective : all_.collectives) {
    const CollectiveCell& cell = all_.cells[collective.cell];
    if (cell.has_kernels) threads_[cell.thread].calls.push_back(index);
    ++index;
  }
  for (const CollectiveCell& cell : all_.cells) {
    if (cell.has_kernels) {
      processes_with_calls_.insert(profile_.threads[cell.thread].process);
    }
  }
  return true;
}

// Whether torch.distributed may have launched it by a call of its own.
bool KernelMatcher::is_of_backend(const Event& kernel) const {
  const EventType& type = type_of(kernel);
  return type.graph == 0 &&
         profile_.stacks.frame(type.frame).name.find("ccl") !=
             std::string::npos;
}

// In the order of their launches. It deals with those whose launch is unknown.
std::vector<LaunchedKernel> KernelMatcher::launched_kernels(OfThread& thread) {
  const std::deque<Event>& events = profile_.timeline.events;
  const auto correlation = [&](std::uint32_t index) {
    return events[index].correlation;
  };
  std::ranges::sort(thread.launches, {}, correlation);
  std::vector<LaunchedKernel> kernels;
  for (const std::uint32_t index : thread.kernels) {
    const Event& kernel = events[index];
    const auto launch = std::ranges::lower_bound(
        thread.launches, kernel.correlation, {}, correlation);
    if (launch != thread.launches.end() &&
        correlation(*launch) == kernel.correlation) {
      kernels.push_back({events[*launch].start, &kernel});
      continue;
    }
    // Its call came before the window, or is counted without it.
    const std::size_t process =
        profile_.threads[profile_.events[kernel.cell].thread].process;
    if (!is_of_backend(kernel) || !processes_with_calls_.contains(process)) {
      add_alone(kernel);
    }
  }
  std::ranges::sort(kernels, {}, &LaunchedKernel::launched);
  return kernels;
}

void KernelMatcher::give(const Event& kernel, Collective& collective) {
  const Nanos end = std::max(
      kernel.end(), collective.is_timed() ? collective.end() : kernel.end());
  collective.start = std::min(
      kernel.start, collective.is_timed() ? collective.start : kernel.start);
  collective.duration = bounded(end - collective.start);
  collective.timing = Collective::Timing::kOfWork;
  all_.cells[collective.cell].kernel = type_of(kernel).frame;
}

void KernelMatcher::add_alone(const Event& kernel) {
  const auto [entry, added] =
      cells_of_kernels_.try_emplace(kernel.cell, all_.cells.size());
  if (added) {
    const EventCell& cell = profile_.events[kernel.cell];
    all_.cells.push_back({.thread = cell.thread,
                          .stack = profile_.stacks.caller(cell.stack),
                          .operation = frameworks::operation_of(
                              profile_.stacks.top(cell.stack).name),
                          .has_kernels = true});
  }
  give(kernel,
       all_.collectives.emplace_back(Collective{.cell = entry->second}));
}

void KernelMatcher::tie(OfThread& thread) {
  struct Call {
    Nanos start;
    Nanos end;
    Collective* collective;
  };
  std::vector<Call> calls;
  calls.reserve(thread.calls.size());
  for (const std::uint32_t index : thread.calls) {
    Collective& collective = all_.collectives[index];
    calls.push_back({collective.start, collective.end(), &collective});
  }
  std::ranges::sort(calls, {}, &Call::start);

  for (const auto& [launched, kernel] : launched_kernels(thread)) {
    auto call = std::ranges::upper_bound(calls, launched, {}, &Call::start);
    if (call != calls.begin() && launched <= call[-1].end) {
      give(*kernel, *call[-1].collective);
      continue;
    }
    std::set<Operation> served;
    for (Nanos next = launched;
         call != calls.begin() && is_of_backend(*kernel) &&
         !call[-1].collective->is_timed() &&
         next - call[-1].end < kLongestBatchEnd;
         next = (--call)->start) {
      Collective& collective = *call[-1].collective;
      give(*kernel, collective);
      if (!served.insert(all_.cells[collective.cell].operation).second) {
        collective.timing = Collective::Timing::kOfSharedWork;
      }
    }
    if (served.empty()) add_alone(*kernel);
  }
}

void KernelMatcher::run() {
  if (!sort_by_thread()) return;
  for (OfThread& thread : threads_) {
    tie(thread);
    thread = {};
  }
}

}  // namespace

void tie_kernels_to_collectives(Profile& profile) {
  KernelMatcher(profile).run();
}

}  // namespace gpuprof::profile
