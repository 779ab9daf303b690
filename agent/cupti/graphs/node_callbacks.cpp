#include "agent/cupti/graphs/node_callbacks.h"

#include <array>
#include <atomic>

#include "agent/graphs/notes.h"

namespace gpuprof::agent::cupti {
namespace {

constexpr std::array kNodeCallbacks = {kNodeCreated, kNodeCloned,
                                       kNodeDestroying};

std::atomic<const Functions*> library = nullptr;

// Zero if it has none.
graphs::GraphNodeId id_of(void* node) {
  graphs::GraphNodeId id = 0;
  return node != nullptr && library.load()->get_node_id(node, &id) == kSuccess
             ? id
             : 0;
}

}  // namespace

void enable_node_callbacks(const Functions& functions, Subscriber subscriber,
                           bool on) {
  library = &functions;
  for (const std::uint32_t id : kNodeCallbacks) {
    functions.enable_callback(on ? 1 : 0, subscriber, kResourceDomain, id);
  }
}

graphs::GraphNodeId on_node_callback(std::uint32_t id, const ResourceData& data,
                                     const journal::Origin* launch) {
  // Instantiating and cloning create nodes too, and then say which they copy.
  if (data.graph == nullptr || (id == kNodeCreated && launch == nullptr)) {
    return 0;
  }
  const GraphData& graph = *data.graph;
  const graphs::GraphNodeId node = id_of(graph.node);
  if (node == 0) return 0;
  if (id == kNodeCloned) {
    graphs::note_clone(id_of(graph.original_node), node);
  } else if (id == kNodeDestroying) {
    graphs::note_destroyed(graphs::graph_of(node));
  } else if (id == kNodeCreated) {
    journal::note_graph_node(*launch, node);
    graphs::describe(node, graph.node_type, nullptr);
    if (graph.node_type == graphs::NodeType::kKernel) return node;
  }
  return 0;
}

}  // namespace gpuprof::agent::cupti
