// Finds the models of a process from outside, and names their modules.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/models/module_graph.h"
#include "daemon/models/module_index.h"
#include "daemon/models/variable_scan.h"

namespace gpuprof::models {

// One search, which may be spread over many calls. It stops no thread, and
// belongs to one of ours. What it has read counts only if the process's
// ProgramImage is current afterwards.
class Survey {
 public:
  // `hints` are addresses that may be those of modules. The first two arguments
  // must outlive it.
  Survey(const cpython::Objects& objects, const cpython::Runtime& runtime,
         std::vector<Address> hints = {});

  // Works until about `deadline`, and returns whether it is done.
  bool advance(Nanos deadline);

  // The modules read so far that are still in their places. Models that
  // `previous` has keep what they are called.
  ModuleIndex index(const ModuleIndex& previous = {}) const;

  // The instances among the variables that are no modules, such as optimizers.
  const std::vector<Address>& other_instances() const {
    return others_.empty() && scan_ ? scan_->others() : others_;
  }

 private:
  bool step();

  const cpython::Objects& objects_;
  const cpython::Runtime& runtime_;
  ModuleGraph graph_;
  std::optional<VariableScan> scan_;
  std::vector<Address> others_;  // Of the last whole scan.
  int scans_ = 0;
  std::size_t known_before_scan_ = 0;
  std::vector<Address> hints_;
};

// A whole survey at once.
ModuleIndex find_modules(const cpython::Objects& objects,
                         const cpython::Runtime& runtime, Nanos deadline);

}  // namespace gpuprof::models
