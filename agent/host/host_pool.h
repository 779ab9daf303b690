#pragma once

#include <optional>
#include <vector>

#include "agent/host/graph_nodes.h"
#include "agent/host/malloc_imports.h"
#include "agent/process/private_fd.h"
#include "lib/os/clock.h"

namespace gpuprof::agent::host {

// Samples the pool "host" into the journal for as long as it lives. It belongs
// to the agent's thread, and there is one at most.
class HostPool {
 public:
  explicit HostPool(bool knows_python);
  HostPool(const HostPool&) = delete;
  HostPool& operator=(const HostPool&) = delete;
  ~HostPool();

  // To be called each time that the journal has been drained.
  void poll();

  // In a forked child. Unless the fork had the ForkGuard, the hooks stay, and
  // only pass their calls on.
  static void abandon(bool had_guard);

 private:
  void mark_graph_nodes();
  void record_process_size();

  std::optional<MallocImports> imports_;
  std::optional<GraphNodes> nodes_;
  std::vector<Address> young_objects_;
  PrivateFd statm_;
  Nanos last_poll_ = 0;
};

}  // namespace gpuprof::agent::host
