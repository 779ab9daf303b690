#include "agent/graph_hooks/stream_capture.h"

#include <algorithm>
#include <span>
#include <vector>

#include "agent/graphs/notes.h"

namespace gpuprof::agent::graph_hooks {
namespace {

struct CaptureState {
  Handle graph = nullptr;
  graphs::GraphId id = 0;
  std::span<const Handle> last_nodes;  // Until the stream's next call.
};

// The graph's handle is asked for each time, since a failure can destroy it.
std::optional<CaptureState> state_of(const Driver& driver, Handle stream) {
  CaptureState state;
  int status = 0;
  const Handle* nodes = nullptr;
  const void* edges = nullptr;
  std::size_t count = 0;
  if (driver.get_capture(stream, &status, nullptr, &state.graph, &nodes, &edges,
                         &count) != 0 ||
      status != kCaptureIsActive ||
      driver.get_graph_id(state.graph, &state.id) != 0) {
    return std::nullopt;
  }
  state.last_nodes = {nodes, count};
  return state;
}

}  // namespace

std::optional<StreamCapture> StreamCapture::of(const Driver& driver,
                                               Handle stream) {
  const std::optional<CaptureState> state = state_of(driver, stream);
  if (!state) return std::nullopt;
  StreamCapture capture(driver, stream);
  capture.graph_ = state->id;
  return capture;
}

bool StreamCapture::is_among_first(Handle node, std::size_t count) const {
  graphs::GraphNodeId id = 0;
  return driver_->get_node_id(node, &id) == 0 &&
         graphs::graph_of(id) == graph_ && graphs::number_of(id) < count;
}

std::optional<std::uint32_t> StreamCapture::count_nodes() {
  const std::optional<CaptureState> state = state_of(*driver_, stream_);
  std::size_t count = 0;
  if (!state || state->id != graph_ ||
      driver_->get_nodes(state->graph, nullptr, &count) != 0) {
    return std::nullopt;
  }
  // If each new node's number is below the count, it is the next in order.
  for (Handle node : state->last_nodes) {
    is_in_order_ = is_in_order_ && is_among_first(node, count);
  }
  return is_in_order_ ? std::optional<std::uint32_t>(count) : std::nullopt;
}

const char* StreamCapture::kernel_name(Handle node) const {
  KernelParameters parameters{};
  const char* name = nullptr;
  if (driver_->get_kernel_parameters(node, &parameters) != 0) return nullptr;
  if (parameters.function != nullptr) {
    return driver_->get_function_name(&name, parameters.function) == 0
               ? name
               : nullptr;
  }
  return parameters.kernel != nullptr &&
                 driver_->get_kernel_name(&name, parameters.kernel) == 0
             ? name
             : nullptr;
}

void StreamCapture::describe_nodes(Handle graph) const {
  std::size_t count = 0;
  if (!is_in_order_ || driver_->get_nodes(graph, nullptr, &count) != 0 ||
      count == 0) {
    return;
  }
  std::vector<Handle> nodes(count);
  if (driver_->get_nodes(graph, nodes.data(), &count) != 0 ||
      count != nodes.size() ||
      !std::all_of(nodes.begin(), nodes.end(),
                   [&](Handle node) { return is_among_first(node, count); })) {
    return;
  }
  for (Handle node : nodes) {
    graphs::GraphNodeId id = 0;
    graphs::NodeType type{};
    if (driver_->get_node_id(node, &id) != 0 ||
        driver_->get_node_type(node, &type) != 0) {
      continue;
    }
    graphs::describe(
        id, type,
        type == graphs::NodeType::kKernel ? kernel_name(node) : nullptr);
  }
}

}  // namespace gpuprof::agent::graph_hooks
