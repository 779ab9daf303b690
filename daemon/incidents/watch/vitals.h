// What the recorder knows of a job at any moment, without an analysis.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "lib/frameworks/phases.h"
#include "lib/os/clock.h"

namespace gpuprof::incidents {

// Sums are since its recording began. Times are of the thread that drives it.
struct ProcessVitals {
  int pid = 0;
  std::optional<int> rank = {};
  std::uint64_t steps = 0;
  Nanos step = 0;  // The median of late. Zero if unknown.
  std::array<Nanos, frameworks::kPhases> phases = {};
  Nanos gil_wait = 0;
  Nanos rank_wait = 0;
  std::uint64_t rss_bytes = 0;
  std::optional<std::uint64_t> cgroup_free_bytes = {};
  std::optional<std::uint64_t> gpu_used_bytes = {};  // Of its fullest GPU.
};

// What recording has cost, and what it has missed.
struct RecordingCosts {
  std::uint64_t ticks = 0;
  std::uint64_t late_ticks = 0;
  Nanos paused = 0;
  Nanos unsampled = 0;
  Nanos unwritten = 0;
};

struct JobVitals {
  uid_t uid = 0;
  std::string job = {};
  int pid = 0;                                // Of its first process.
  std::vector<ProcessVitals> processes = {};  // Those that lead it, or train.
  std::uint64_t rss_bytes = 0;                // Of all.
  RecordingCosts costs = {};
};

}  // namespace gpuprof::incidents
