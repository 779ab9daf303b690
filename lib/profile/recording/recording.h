// What only the recorder's captures have. Times count from the start of the
// process's capture.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/os/clock.h"

namespace gpuprof::profile {

// From the counter of an optimizer.
struct StepCount {
  Nanos time = 0;
  std::uint32_t steps = 0;  // Since the one before. Zero: counting begins anew.
};

struct Exit {
  Nanos time = 0;
  std::optional<int> status = {};
  int signal = 0;
  bool out_of_memory = false;
};

// As in v1::Alarm.
enum class Trigger : std::uint8_t {
  kUnknown,
  kStall,
  kSlowdown,
  kMemory,
  kDeath,
  kGpuError
};
enum class MemoryLimit : std::uint8_t { kCgroup, kHost, kGpu };

// A later release's trigger is kUnknown.
Trigger to_trigger(int number);
// In every output, and so a contract.
std::string_view name_of(Trigger trigger);

struct Alarm {
  Trigger trigger = Trigger::kUnknown;
  std::string incident = {};
  std::size_t process = 0;
  Nanos begin = 0;  // These two are within the capture.
  Nanos end = 0;
  Nanos duration = 0;  // Whole.
  bool is_open = false;

  int tid = 0;  // Zero: any thread's waits, which only a deadlock bears out.
  bool trains = false;
  Nanos usual_step = 0;
  Nanos step = 0;

  MemoryLimit limit = MemoryLimit::kCgroup;
  Nanos noticed = 0;
  std::uint64_t limit_bytes = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t bytes_per_second = 0;
  Nanos left = 0;
};

// The maps are by process. All is within the time range.
struct Recording {
  std::map<std::size_t, std::vector<StepCount>> step_counts;  // In order.
  std::map<std::size_t, Exit> exits;
  std::vector<Alarm> alarms;
};

}  // namespace gpuprof::profile
