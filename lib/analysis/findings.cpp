#include "lib/analysis/findings.h"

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

// Its findings go before the others of time, and a hang before those of memory.
void compare_ranks(const Evidence& evidence, Diagnosis& diagnosis) {
  if (std::ranges::none_of(
          evidence.profile().processes,
          [](const Process& one) { return one.rank.has_value(); })) {
    return;
  }
  const RankEvidence of_ranks(evidence);
  diagnosis.jobs = find_jobs(of_ranks);
  std::vector<Finding>& findings = diagnosis.findings;
  for (Job& job : diagnosis.jobs) {
    measure(of_ranks, diagnosis.idle, job);
    if (!job.is_coupled) continue;
    std::vector<Finding> found = hang_findings(of_ranks, job);
    job.is_hung = !found.empty();
    if (!job.is_hung) found = straggler_findings(of_ranks, job);
    std::erase_if(found, [&](const Finding& finding) {
      return finding.blames_process &&
             !evidence.view().is_selected(*finding.process);
    });
    // Running out of memory is why a rank stops, where it has.
    const auto after_oom = std::ranges::find_if(
        findings, [](const Finding& one) { return one.kind != "oom"; });
    findings.insert(job.is_hung ? after_oom : findings.end(), found.begin(),
                    found.end());
  }
}

}  // namespace

Diagnosis diagnose(const View& view) {
  const Evidence evidence(view);
  Diagnosis diagnosis{
      idle_time(evidence), find_steps(evidence), compile_time(evidence), {}};
  diagnosis.findings = memory_findings(view, diagnosis.withheld);
  compare_ranks(evidence, diagnosis);
  std::vector<Finding> of_time =
      time_findings(evidence, diagnosis, diagnosis.withheld);
  std::ranges::stable_sort(of_time, std::greater(), &Finding::lost);
  // Memory comes first: it is recorded only when asked for, and ends jobs.
  std::ranges::move(without_repeats(std::move(of_time)),
                    std::back_inserter(diagnosis.findings));
  return diagnosis;
}

}  // namespace gpuprof::analysis
