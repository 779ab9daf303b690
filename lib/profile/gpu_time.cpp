#include "lib/profile/gpu_time.h"

#include <algorithm>

namespace gpuprof::profile {
namespace {

// The length of a union of intervals that come in the order of their starts.
struct Union {
  Nanos end;
  Nanos length = 0;

  void add(const Interval& interval) {
    const Nanos new_end = std::max(end, interval.start + interval.duration);
    length += std::max<Nanos>(0, new_end - std::max(end, interval.start));
    end = new_end;
  }
};

}  // namespace

GpuTime divide_time(std::vector<Interval> intervals) {
  if (intervals.empty()) return {};
  std::ranges::sort(intervals, {}, &Interval::start);
  const Nanos first = intervals.front().start;
  Union all{first};
  Union compute{first};
  Union communication{first};
  Union either{first};
  for (const Interval& interval : intervals) {
    all.add(interval);
    if (interval.work == Work::kMemory) continue;
    either.add(interval);
    (interval.work == Work::kCompute ? compute : communication).add(interval);
  }
  return {.events = intervals.size(),
          .span = all.end - first,
          .idle = all.end - first - all.length,
          .compute = compute.length,
          .communication = communication.length,
          .overlap = compute.length + communication.length - either.length};
}

}  // namespace gpuprof::profile
