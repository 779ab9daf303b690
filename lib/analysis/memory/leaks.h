// Which paths through the user's code leave memory behind in one pool.
#pragma once

#include <vector>

#include "lib/analysis/findings/memory_details.h"
#include "lib/analysis/memory/growth.h"
#include "lib/analysis/memory/site_facts.h"

namespace gpuprof::analysis {

struct FoundLeak {
  Leak details;
  const Frame* place = nullptr;
  BlockGrowth growth;
};

enum class LeakHorizon : std::uint8_t { kEnd, kLastFailure };

// One for each line, the largest first. `host` is the sampled pool of the same
// process, which tells whether autograd graphs are kept. It may be null.
std::vector<FoundLeak> find_leaks(const PoolSites& pool, LeakHorizon horizon,
                                  const PoolSites* host);

// Whether a leak of host memory is only the objects that come with those
// tensors.
bool comes_with(const FoundLeak& on_host, const PoolSites& host,
                const FoundLeak& of_tensors);

}  // namespace gpuprof::analysis
