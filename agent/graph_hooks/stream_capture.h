#pragma once

#include "agent/graph_hooks/driver.h"

namespace gpuprof::agent::graph_hooks {

// One stream capture, as the driver shows it without CUPTI. Nothing announces a
// node, so those that appear while an operator runs are taken to be its own, by
// their numbers. NVIDIA does not promise that nodes are numbered in order, so
// that is checked as the graph grows. A graph is not thread-safe: use this only
// while no other thread adds to the capture.
class StreamCapture {
 public:
  // Empty unless the stream is capturing, and the driver tells ids.
  static std::optional<StreamCapture> of(const Driver& driver, Handle stream);

  Handle stream() const { return stream_; }
  graphs::GraphId graph() const { return graph_; }

  // Empty once the capture has ended or failed, or the numbers are not in
  // order.
  std::optional<std::uint32_t> count_nodes();

  // Describes the nodes of the finished graph to the notes, if their numbers
  // have all been in order.
  void describe_nodes(Handle graph) const;

 private:
  StreamCapture(const Driver& driver, Handle stream)
      : driver_(&driver), stream_(stream) {}

  bool is_among_first(Handle node, std::size_t count) const;
  const char* kernel_name(Handle node) const;

  const Driver* driver_;
  Handle stream_;
  graphs::GraphId graph_ = 0;
  bool is_in_order_ = true;
};

}  // namespace gpuprof::agent::graph_hooks
