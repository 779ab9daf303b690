// Which threads are worth a reader's attention.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "lib/analysis/query/view.h"

namespace gpuprof::analysis {

using ThreadSet = std::set<const Thread*>;

// Those that only wait for work, beside others that do some: a pool's, a
// logger's, and gpuprof's own. Empty if the user has chosen threads, or if the
// metric gives waiting no weight.
ThreadSet idle_threads(const View& view);

// Those that run a model's phases, without the workers and the autograd threads
// that serve them. If there are none, those that are not idle.
ThreadSet loop_threads(const View& view);

template <typename Predicate>
std::vector<Sample> samples_of_threads(const View& view, Predicate is_kept) {
  std::vector<Sample> kept;
  for (const Sample& sample : view.samples()) {
    if (is_kept(sample.thread)) kept.push_back(sample);
  }
  return kept;
}

}  // namespace gpuprof::analysis
