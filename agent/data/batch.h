// What passes between the agent's parts and its stream. See proto/agent.proto.
#pragma once

#include <string>
#include <vector>

#include "agent/data/notice.h"
#include "agent/data/tables.h"
#include "lib/cpython/layout/version.h"
#include "lib/os/clock.h"

namespace gpuprof::agent {

struct Request {
  std::string token;
  Nanos limit = 0;
  bool native_stacks = false;
  bool memory = false;
  bool operators = false;  // And modules.
  bool shapes = false;
  bool collectives = false;
  bool snapshot = false;
  bool reads_snapshot_pieces = false;  // Otherwise it goes as JSON.
  Address python_runtime = 0;
  cpython::Version python_version;
};

struct Event {
  std::uint32_t type = 0;
  std::uint32_t stack = 0;
  std::uint32_t tid = 0;
  bool on_gpu = false;  // Its times are then CUPTI's, until they are converted.
  Nanos start = 0;
  Nanos end = 0;
  std::uint64_t id = 0;
  std::uint64_t amount = 0;
};

struct Device {
  std::uint32_t ordinal = 0;
  std::string uuid;
  std::string name;
};

// The journal fills one under its lock, and then gives it to the agent's
// thread.
struct Batch {
  std::uint32_t generation = 0;
  Definitions definitions;
  std::vector<Event> events;
  std::uint64_t dropped_gpu = 0;
  std::uint64_t dropped_host = 0;
  std::uint64_t unfinished_gpu = 0;
  std::vector<Device> devices;
  std::vector<Notice> notices;
  bool started = false;
};

}  // namespace gpuprof::agent
