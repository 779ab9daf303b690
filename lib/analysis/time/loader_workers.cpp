#include "lib/analysis/time/loader_workers.h"

#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

// Not only children, since a fork server may stand between.
bool descends_from(const Profile& profile, std::size_t process,
                   std::size_t ancestor) {
  const Process* at = &profile.processes[process];
  for (int depth = 0; depth < 2 && at != nullptr; ++depth) {
    at = parent_of(profile, *at);
    if (at == &profile.processes[ancestor]) return true;
  }
  return false;
}

}  // namespace

LoaderWorkers loader_workers(const Evidence& evidence, std::size_t process) {
  const Profile& profile = evidence.profile();
  LoaderWorkers workers;
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const Process& worker = profile.processes[i];
    if (worker.role != capture::kDataLoaderWorker ||
        worker.capture != profile.processes[process].capture ||
        !descends_from(profile, i, process)) {
      continue;
    }
    ++workers.count;
    for (const std::uint32_t thread : evidence.threads(i)) {
      if (profile.threads[thread].tid != worker.pid) continue;
      bool has_begun = false;
      for (const Span& span : evidence.spans(thread)) {
        const StackFacts& facts = evidence.facts(span);
        has_begun = has_begun || facts.in_worker_loop;
        if (!has_begun) workers.starting += span.end - span.start;
        if (!facts.in_worker_loop || !facts.fetching) continue;
        workers.fetching[facts.place] += span.end - span.start;
        workers.fetching_total += span.end - span.start;
      }
    }
  }
  return workers;
}

}  // namespace gpuprof::analysis
