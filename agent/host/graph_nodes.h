#pragma once

#include <span>
#include <unordered_map>

#include "agent/process/loaded_object.h"
#include "agent/process/own_memory.h"

namespace gpuprof::agent::host {

// Tells the nodes of autograd graphs by their C++ type, which needs none of
// PyTorch's layouts. It belongs to the agent's thread.
class GraphNodes {
 public:
  // Another thread may free the block meanwhile.
  bool is_node(Address block, std::span<const AddressRange> libraries);

 private:
  bool is_node_type(Address virtual_table);

  CheckedMemory memory_;
  std::unordered_map<Address, bool> types_;  // By virtual table.
};

}  // namespace gpuprof::agent::host
