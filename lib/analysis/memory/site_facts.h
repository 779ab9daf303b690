#pragma once

#include <vector>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

// What the stack of an allocation says.
struct SiteFacts {
  // The user's lines, innermost first. Failing those, the innermost line of
  // Python, which may be null. One helper may serve a leak and a cache, so
  // leaks are sought by path and not by line.
  std::vector<const Frame*> path;
  bool in_start_up = false;  // An import, or torch.compile.
  bool in_model_load = false;
  bool in_module = false;  // In the forward pass of one.
  bool in_update = false;  // In a backward pass, or in the optimizer's step.

  // The same for stacks that differ only in their modules.
  std::size_t code_hash = 0;

  const Frame* line() const { return path.front(); }
};

SiteFacts site_facts(const Profile& profile, StackId stack);

// A pool, with those facts for each of its sites.
struct PoolSites {
  PoolSites(const Profile& profile, const MemoryPool& of);

  const MemoryPool* pool;
  std::vector<SiteFacts> sites;
};

}  // namespace gpuprof::analysis
