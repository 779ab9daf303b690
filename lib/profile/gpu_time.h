// How a GPU's time divides, by HolisticTraceAnalysis's definitions.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/frameworks/gpu_names.h"
#include "lib/os/clock.h"

namespace gpuprof::profile {

using Work = frameworks::GpuWork;

struct Interval {
  Nanos start;
  Nanos duration : 56;
  Work work : 8;
};

struct GpuTime {
  std::uint64_t events = 0;
  Nanos span = 0;  // From the first start to the last end.
  Nanos idle = 0;
  Nanos compute = 0;
  Nanos communication = 0;
  Nanos overlap = 0;  // Of those two.

  Nanos non_compute() const { return span - idle - compute; }
  // These two make up non_compute(): neither counts what other work hides.
  Nanos exposed_communication() const { return communication - overlap; }
  Nanos copies() const { return non_compute() - exposed_communication(); }
};

GpuTime divide_time(std::vector<Interval> intervals);

}  // namespace gpuprof::profile
