#include "lib/profile/gpu_time.h"

#include <algorithm>
#include <array>

namespace gpuprof::profile {
namespace {

// HolisticTraceAnalysis also takes any name that begins with "hip", which would
// count hipBLAS as communication, and it misses a mangled ncclDevKernel.
constexpr std::array kCommunicationPrefixes = {"nccl", "rccl", "hccl"};
constexpr std::array kCommunicationWords = {
    "ncclKernel",       "ncclDevKernel",     "ncclSymk",
    "rccl_main_kernel", "rcclGenericKernel", "mscclKernel"};

// AMD's names for copies and memsets.
constexpr std::array kMemoryPrefixes = {"CopyHostTo", "CopyDeviceTo",
                                        "FillBuffer"};
constexpr std::array kNonComputeWords = {"Memcpy", "Memset", "dma", "Sync"};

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

Work work_of(std::string_view name) {
  const auto begins = [name](std::string_view word) {
    return name.starts_with(word);
  };
  const auto has = [name](std::string_view word) {
    return name.find(word) != name.npos;
  };
  if (std::ranges::any_of(kCommunicationPrefixes, begins) ||
      std::ranges::any_of(kCommunicationWords, has)) {
    return Work::kCommunication;
  }
  return std::ranges::any_of(kMemoryPrefixes, begins) ||
                 std::ranges::any_of(kNonComputeWords, has)
             ? Work::kMemory
             : Work::kCompute;
}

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
