// The collectives in one of PyTorch's traces.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/profile/distributed/collectives.h"
#include "lib/profile/traces/json/event_parser.h"

namespace gpuprof::profile::traces {

struct TracedCollective {
  Operation operation = Operation::kOther;
  std::string group = {};
  std::string group_description = {};
  std::string_view dtype = {};
  std::uint64_t bytes = 0;
  std::uint32_t sequence = 0;
  bool has_kernels = true;  // Otherwise the event lasts as long as the work.
};

// Whether an event with this name may describe one.
inline bool may_be_collective(std::string_view name) {
  return name.starts_with("nccl:") || name.starts_with("gloo:") ||
         name.starts_with("nccl2:") || name == "record_param_comms";
}

std::optional<TracedCollective> collective_of(std::string_view name,
                                              CollectiveFields fields);

}  // namespace gpuprof::profile::traces
