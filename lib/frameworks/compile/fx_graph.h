// The graph that Inductor compiled, from its printed text. PyTorch notes only
// the last operation of each part of a kernel. The others are inferred here:
// they are what that one needs, and no earlier call has computed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "lib/frameworks/compile/dynamo_text.h"

namespace gpuprof::frameworks::compile {

class FxGraph {
 public:
  // How many operations each line has. One without a file stands for those
  // whose line is unknown.
  using Operations = std::map<TracedLine, std::size_t>;

  // Any text is safe to pass, and it must outlive the graph. `library_calls`
  // names the operators that are called as they are, and so are in no kernel.
  FxGraph(std::string_view text,
          const std::set<std::string_view>& library_calls);

  // These two must follow the order of the generated code.
  void run_library_call(std::string_view name, const TracedLine& line);
  // Adds the operations of the next part of a kernel that ends at `line`.
  // Returns false if the graph has no such part.
  bool run_kernel_part(const TracedLine& line, Operations& operations);

 private:
  using NodeId = std::uint32_t;
  struct Node {
    std::string_view name;  // Of its operator.
    const TracedLine* line = nullptr;
    std::uint32_t block = 0;  // Equal for neighbours from one line.
    std::vector<NodeId> inputs = {};
    bool is_library_call = false;
    bool is_view = false;
    bool has_run = false;
    std::uint64_t last_walk = 0;
  };

  // The node and all that it needs, of those that have not run. Empty if that
  // takes a library call which is not allowed, or too long.
  std::vector<NodeId> pending(NodeId last, bool allows_library_calls);
  // Those from `line` that have not run, in order.
  const std::vector<NodeId>& pending_at(const TracedLine& line);

  std::vector<Node> nodes_;
  std::map<TracedLine, std::vector<NodeId>> by_line_;
  std::uint64_t walks_ = 0;
  std::int64_t steps_left_ = 20'000'000;
};

}  // namespace gpuprof::frameworks::compile
