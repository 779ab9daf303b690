#include "lib/analysis/time/compile_time.h"

#include <fmt/format.h>

#include "lib/analysis/phrases.h"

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
        time.phases[static_cast<std::size_t>(facts.phase)] += duration;
        CompileTime::Site& site = time.sites[facts.entered_from];
        site.time += duration;
        if (begins_graph) ++site.graphs;
      }
    }
    if (time.total > 0) all.push_back(std::move(time));
  }
  return all;
}

std::string phases_text(const CompileTime& time) {
  constexpr std::array kNames = {"Dynamo", "AOTAutograd", "Inductor",
                                 "the backend compiler"};
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < kCompilePhases; ++i) {
    if (time.phases[i] < time.total / 200) continue;
    parts.push_back(fmt::format("{} {}", kNames[i],
                                share_text(time.phases[i], time.total)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace gpuprof::analysis
