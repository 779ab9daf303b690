#include "cli/analysis/findings.h"

#include <fmt/core.h>

#include <tuple>

namespace gpuprof::analysis {
namespace {

// A job's ranks mostly suffer alike, and the worst can speak for the rest.
std::vector<Finding> without_repeats(std::vector<Finding> findings) {
  using Key = std::tuple<std::string, std::string, int>;
  std::map<Key, std::vector<const Process*>> sufferers;
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    auto& processes = sufferers[{finding.kind, finding.file, finding.line}];
    if (std::ranges::count(processes, finding.process) > 0) continue;
    processes.push_back(finding.process);
    if (processes.size() == 1) kept.push_back(std::move(finding));
  }
  for (Finding& finding : kept) {
    const std::size_t others =
        sufferers[{finding.kind, finding.file, finding.line}].size() - 1;
    if (others == 0) continue;
    finding.text += fmt::format(" The same holds for {} other {}{}.", others,
                                finding.process->rank ? "rank" : "process",
                                others == 1             ? ""
                                : finding.process->rank ? "s"
                                                        : "es");
  }
  return kept;
}

}  // namespace

Diagnosis diagnose(const View& view) {
  const Evidence evidence(view);
  Diagnosis diagnosis{idle_time(evidence), find_steps(evidence),
                      compile_time(evidence), memory_findings(view)};
  std::vector<Finding> of_time = time_findings(evidence, diagnosis);
  std::ranges::stable_sort(of_time, std::greater(), &Finding::lost);
  // Memory comes first: it is recorded only when asked for, and ends jobs.
  std::ranges::move(without_repeats(std::move(of_time)),
                    std::back_inserter(diagnosis.findings));
  return diagnosis;
}

}  // namespace gpuprof::analysis
