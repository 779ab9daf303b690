#include "lib/analysis/time/compile_time.h"

namespace gpuprof::analysis {

std::vector<CompileTime> compile_time(const Evidence& evidence) {
  const std::vector<Process>& processes = evidence.profile().processes;
  std::vector<CompileTime> all;
  for (std::size_t process = 0; process < processes.size(); ++process) {
    if (!evidence.view().is_selected(processes[process])) continue;
    CompileTime time{process};
    for (const std::uint32_t thread : evidence.threads(process)) {
      bool in_graph = false;
      for (const Span& span : evidence.spans(thread)) {
        const StackFacts& facts = evidence.facts(span);
        const bool begins_graph = facts.compiles_graph && !in_graph;
        in_graph = facts.compiles_graph || (in_graph && facts.partial);
        if (facts.cause != Cause::kCompile) continue;
        const Nanos duration = span.end - span.start;
        time.total += duration;
        time.phases[static_cast<std::size_t>(facts.compile_phase)] += duration;
        CompileTime::Site& site = time.sites[facts.entered_from];
        site.time += duration;
        if (begins_graph) ++site.graphs;
      }
    }
    if (time.total > 0) all.push_back(std::move(time));
  }
  return all;
}

}  // namespace gpuprof::analysis
