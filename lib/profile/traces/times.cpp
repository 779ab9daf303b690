#include "lib/profile/traces/times.h"

#include <algorithm>

#include "lib/profile/time_limits.h"

namespace gpuprof::profile::traces {
namespace {

template <typename Visit>
void for_each_list(Trace& trace, Visit visit) {
  for (HostThread& thread : trace.threads) visit(thread.events);
  visit(trace.gpu_events);
}

template <typename Visit>
void for_each_event(Trace& trace, Visit visit) {
  for_each_list(trace, [&](auto& list) { std::ranges::for_each(list, visit); });
}

// The first start and the last end. Zeros if there is no event.
std::pair<Nanos, Nanos> extent(Trace& trace) {
  Nanos first = profile::kLatestTime;
  Nanos last = -profile::kLatestTime;
  for_each_event(trace, [&](const auto& event) {
    first = std::min(first, event.start);
    last = std::max(last, event.end);
  });
  return first <= last ? std::pair(first, last) : std::pair<Nanos, Nanos>();
}

// When CUPTI loses a kernel's time, Kineto may put the kernel in 1970.
void remove_strays(Trace& trace) {
  std::vector<Nanos> starts;
  for_each_event(trace,
                 [&](const auto& event) { starts.push_back(event.start); });
  const auto middle = starts.begin() + std::ssize(starts) / 2;
  std::ranges::nth_element(starts, middle);
  const Nanos earliest = *middle - profile::kLongestTime / 2;
  const Nanos latest = *middle + profile::kLongestTime / 2;
  for_each_list(trace, [&](auto& list) {
    trace.damaged_events += std::erase_if(list, [&](const auto& event) {
      return earliest > event.start || event.end > latest;
    });
  });
}

}  // namespace

Window rebase_times(Trace& trace) {
  std::pair<Nanos, Nanos> times = extent(trace);
  if (times.second > times.first + profile::kLongestTime) {
    remove_strays(trace);
    times = extent(trace);
  }
  const Nanos first = times.first;
  for_each_event(trace, [first](auto& event) {
    event.start -= first;
    event.end -= first;
  });
  const Nanos base =
      std::clamp<Nanos>(trace.base_time, 0, profile::kLatestTime);
  return {std::clamp<Nanos>(base + first, 0, profile::kLatestTime),
          times.second - first};
}

}  // namespace gpuprof::profile::traces
