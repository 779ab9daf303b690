#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/sampling/job_objects.h"
#include "lib/frameworks/compile/generated_code.h"

namespace gpuprof::compile {

// Finds the graphs that Inductor has compiled in one process. PyTorch keeps no
// list of them, so they are searched for among the wrappers of each function
// that Dynamo has compiled.
class GraphIndex {
 public:
  struct Graph {
    Address address = 0;
    sampling::JobFunction function;  // That it was compiled for.
    // Another function has the same generated file, so a frame in that file
    // could be of either.
    bool is_shared = false;
  };

  // Searches the functions that are new. With `again`, also the others, whose
  // backward graphs are compiled only when they first run. Returns false if the
  // round was too short; the next call then goes on.
  bool search(sampling::JobObjects& job, bool again);

  // By the name of its generated file, without ".py". Null if none is known.
  const Graph* find(std::string_view key) const;

 private:
  void add(sampling::JobObjects& job, Address graph,
           const sampling::JobFunction& function);

  std::map<std::string, Graph, std::less<>> graphs_;
  std::set<std::string> searched_;  // The names of globals.
  bool is_interrupted_ = false;
};

// Empty if the graph has been freed, or lacks one of them.
std::optional<frameworks::compile::GraphTexts> read_texts(
    sampling::JobObjects& job, const GraphIndex::Graph& graph,
    std::string_view key);

}  // namespace gpuprof::compile
