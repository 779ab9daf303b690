// One of PyTorch's traces, as it was read and before its events are related.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/profile/profile.h"
#include "lib/profile/traces/collectives.h"
#include "lib/profile/traces/json/input.h"

namespace gpuprof::profile::traces {

// Among events with the same times, the earlier kind is the outer.
enum class Category : std::uint8_t { kPython, kAnnotation, kOperator, kCall };

struct HostEvent {
  Nanos start = 0;
  Nanos end = 0;
  // Of a call. Of another event, its index in Trace::collectives, from 1. Zero:
  // none.
  std::uint64_t correlation = 0;
  profile::FrameId frame = 0;
  std::uint32_t call_site = 0;  // In Trace::call_sites. Zero if unknown.
  Category category = Category::kOperator;
};

struct CallSite {
  std::string file;
  int line = 0;
  std::string function = {};  // Only gpuprof's own exports have it.
};

struct HostThread {
  std::string pid;  // These two are numbers or names.
  std::string tid;
  std::string name = {};
  bool is_sampled = false;  // By gpuprof. Its calls are still measured.
  std::vector<HostEvent> events = {};  // In the file's order.
};

struct ProcessFacts {
  std::string name;
  std::optional<int> rank;
};

struct GpuEvent {
  Nanos start = 0;
  Nanos end = 0;
  std::uint64_t correlation = 0;
  std::uint64_t bytes = 0;
  std::uint32_t type = 0;  // In Trace::gpu_types.
};

struct Trace {
  Nanos base_time = 0;  // What the events' times count from, since 1970.
  std::string host;
  DistributedInfo distributed;
  std::vector<TracedCollective> collectives;
  std::map<std::uint32_t, std::string> device_names;
  std::map<std::string, ProcessFacts> processes;  // By pid.
  std::vector<HostThread> threads;
  std::vector<CallSite> call_sites = {{}};
  std::vector<profile::EventType> gpu_types;
  std::deque<GpuEvent> gpu_events;
  std::uint64_t damaged_events = 0;
  std::uint64_t kept_events = 0;
  bool is_cut = false;  // An unknown number of events are missing.
  std::vector<profile::Notice> notices;
};

// Interns the frames in `stacks`. Throws Error for what is no trace, or is past
// the limits. Damage becomes a notice.
Trace read_trace(Input& input, profile::StackTree& stacks);

// Adds a trace as one more capture. Its frames must be in the profile's stacks.
void add_trace(Trace trace, const std::string& name,
               const profile::LoadOptions& options, profile::Profile& profile);

}  // namespace gpuprof::profile::traces
