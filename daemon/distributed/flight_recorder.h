// The collectives in PyTorch's flight recorder, read from outside. Its own dump
// has no stacks unless it takes the GIL, and asks the driver about events while
// it holds a lock that every collective needs.
#pragma once

#include <string>
#include <vector>

#include "daemon/sampling/job_objects.h"

namespace gpuprof::distributed {

// CollectiveHistory in proto/capture.proto describes the fields.
struct RecordedCollective {
  std::string name;
  std::string group;
  std::string group_description;
  std::string inputs;
  std::string outputs;
  std::vector<cpython::Frame> stack;  // Outermost first.
  std::uint64_t sequence = 0;
  bool is_finished = false;
  Nanos age = 0;
};

struct History {
  v1::CollectiveHistory::Status status = v1::CollectiveHistory::READ;
  std::vector<RecordedCollective> collectives = {};  // Oldest first.
};

History read_history(sampling::JobObjects& job, bool uses_cuda);

}  // namespace gpuprof::distributed
