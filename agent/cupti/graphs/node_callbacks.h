// CUPTI's callbacks about the nodes of graphs. They run on the job's threads,
// within the call that makes, clones or destroys a node.
#pragma once

#include "agent/cupti/abi.h"
#include "agent/journal/journal.h"

namespace gpuprof::agent::cupti {

// `functions` must last for ever.
void enable_node_callbacks(const Functions& functions, Subscriber subscriber,
                           bool on);

// `launch` is the launch, copy or memset that the thread is in, or null.
// Returns the id of the node if that call has recorded a kernel, and otherwise
// zero.
graphs::GraphNodeId on_node_callback(std::uint32_t id, const ResourceData& data,
                                     const journal::Origin* launch);

}  // namespace gpuprof::agent::cupti
