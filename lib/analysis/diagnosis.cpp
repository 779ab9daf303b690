#include "lib/analysis/diagnosis.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>

#include "lib/analysis/alarms/alarm_findings.h"
#include "lib/analysis/deadlocks/crashes.h"
#include "lib/analysis/deadlocks/deadlocks.h"
#include "lib/analysis/devices/gpu_health.h"
#include "lib/analysis/memory/memory_findings.h"
#include "lib/analysis/ranks/communication.h"
#include "lib/analysis/ranks/hangs.h"
#include "lib/analysis/ranks/stragglers.h"
#include "lib/analysis/time/counted/step_periods.h"
#include "lib/analysis/time/phases/phase_findings.h"
#include "lib/analysis/time/stalls/stall_findings.h"
#include "lib/analysis/time/time_findings.h"
#include "lib/analysis/usage/resident_memory.h"
#include "lib/analysis/usage/starvation.h"

namespace gpuprof::analysis {
namespace {

// The ranks of a job mostly have the same findings, so the worst of each stands
// for the rest.
std::vector<Finding> without_repeats(std::vector<Finding> findings) {
  std::ranges::stable_sort(findings, std::greater(), &Finding::lost);
  struct Repeats {
    std::size_t kept = 0;  // An index.
    std::vector<const Process*> processes = {};
  };
  std::map<std::tuple<std::size_t, std::string_view, int>, Repeats> by_line;
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    const auto [entry, added] = by_line.try_emplace(
        {finding.details.index(), finding.file(), finding.line()},
        Repeats{kept.size()});
    Repeats& repeats = entry->second;
    if (std::ranges::count(repeats.processes, finding.process) > 0) continue;
    repeats.processes.push_back(finding.process);
    if (added) kept.push_back(std::move(finding));
    kept[repeats.kept].other_processes = repeats.processes.size() - 1;
  }
  return kept;
}

// A rank that has run out of memory is the cause of the hang that follows.
void insert_hangs(std::span<const Finding> hangs, Diagnosis& diagnosis) {
  std::vector<Finding>& findings = diagnosis.findings;
  const auto next = std::ranges::find_if_not(findings, [](const Finding& one) {
    return one.is<FailedAllocation>() || one.is<Deadlock>();
  });
  findings.insert(next, hangs.begin(), hangs.end());
}

// At a low rate, ranks that mostly wait for their GPUs seem to stand still.
bool has_just_stepped(const Evidence& evidence, const Job& job) {
  constexpr Nanos kLastMoments = 2 * kSecond;
  return std::ranges::all_of(job.ranks, [&](const Rank& rank) {
    const Nanos end = rank.moments.empty() ? 0 : rank.moments.back().end;
    return made_steps(evidence.profile(), rank.process, end - kLastMoments,
                      kNever);
  });
}

// A straggler goes before other findings of time, and a hang before those of
// memory too.
void compare_ranks(const Evidence& evidence, Diagnosis& diagnosis) {
  if (std::ranges::none_of(
          evidence.profile().processes,
          [](const Process& one) { return one.rank.has_value(); })) {
    return;
  }
  const RankEvidence of_ranks(evidence);
  diagnosis.jobs = find_jobs(of_ranks);
  diagnosis.matching = Matching(evidence.profile());
  add_collectives(evidence.profile(), diagnosis.matching, diagnosis.jobs);
  std::vector<Finding>& findings = diagnosis.findings;
  for (Job& job : diagnosis.jobs) {
    measure(of_ranks, diagnosis.idle, job);
    if (!job.is_coupled) continue;
    std::vector<Finding> found = hang_findings(of_ranks, job);
    if (has_just_stepped(evidence, job)) found.clear();
    job.is_hung = !found.empty();
    if (!job.is_hung) found = straggler_findings(of_ranks, job);
    std::erase_if(found, [&](const Finding& finding) {
      return finding.blames_process &&
             !evidence.view().is_selected(*finding.process);
    });
    merge_into_deadlocks(evidence.profile(), diagnosis.hung, found, findings);
    if (const auto note = withheld_history(evidence.profile(), job)) {
      diagnosis.withheld.push_back(*note);
    }
    if (job.is_hung) {
      insert_hangs(found, diagnosis);
      for (const Rank& rank : job.ranks) {
        if (!rank.position.waits() && !rank.is_blamed) continue;
        diagnosis.hung.insert(&evidence.profile().processes[rank.process]);
      }
    } else {
      findings.insert(findings.end(), found.begin(), found.end());
    }
  }
}

void append(Detected detected, Diagnosis& diagnosis) {
  std::ranges::move(detected.findings, std::back_inserter(diagnosis.findings));
  std::ranges::move(detected.withheld, std::back_inserter(diagnosis.withheld));
}

// A severe lack of CPUs goes before other findings of time, since it causes
// them. A mild one must not hide them.
void add_starvation(const Evidence& evidence, std::vector<Finding>& findings) {
  auto first_of_time =
      std::ranges::find_if(findings,
                           [](const Finding& one) {
                             return one.lost > 0 && !one.kind().shows_in_dump;
                           }) -
      findings.begin();
  for (Finding& finding : starvation_findings(evidence)) {
    const bool leads = std::get<CpuStarvation>(finding.details).is_severe;
    findings.insert(leads ? findings.begin() + first_of_time++ : findings.end(),
                    std::move(finding));
  }
  // Gloo's threads then take long only because they wait for a CPU.
  if (std::ranges::none_of(findings, &Finding::is<CpuStarvation>)) return;
  std::erase_if(findings, [](const Finding& finding) {
    const auto* details = std::get_if<Communication>(&finding.details);
    return details != nullptr && !details->is_on_gpu;
  });
}

// A GPU that has failed goes first, since the rest may follow from it.
void add_gpu_health(const View& view, std::vector<Finding>& findings) {
  std::ptrdiff_t failures = 0;
  for (Finding& finding : gpu_health_findings(view)) {
    const bool has_failed = std::get<GpuHealth>(finding.details).problem <=
                            GpuHealth::Problem::kXid;
    findings.insert(has_failed ? findings.begin() + failures++ : findings.end(),
                    std::move(finding));
  }
}

}  // namespace

Diagnosis diagnose(const View& view) {
  const Evidence evidence(view);
  Diagnosis diagnosis{idle_time(evidence), find_steps(evidence),
                      compile_time(evidence), loop_phases(evidence)};
  // Memory comes first: it is recorded only when asked for, and ends jobs.
  append(memory_findings(view), diagnosis);
  append(resident_memory_findings(evidence), diagnosis);
  Deadlocks deadlocks = find_deadlocks(evidence);
  add_crashes(evidence, deadlocks);
  diagnosis.hung = std::move(deadlocks.hung);
  insert_hangs(deadlocks.findings, diagnosis);
  compare_ranks(evidence, diagnosis);
  add_gpu_health(view, diagnosis.findings);
  Detected of_time = time_findings(evidence, diagnosis.idle, diagnosis.steps,
                                   diagnosis.compiles);
  diagnosis.compiled = compiled_code(evidence);
  add_compile_findings(view.profile(), diagnosis.compiled, of_time.findings);
  Detected of_phases = phase_findings(evidence, diagnosis.loops);
  std::ranges::move(of_phases.findings, std::back_inserter(of_time.findings));
  std::ranges::move(of_phases.withheld, std::back_inserter(of_time.withheld));
  std::ranges::move(
      communication_findings(evidence, diagnosis.matching, diagnosis.jobs),
      std::back_inserter(of_time.findings));
  add_stalls(evidence, diagnosis.steps, of_time.findings);
  const auto is_hung = [&](const auto& one) {
    return diagnosis.hung.contains(one.process);
  };
  std::erase_if(of_time.findings, is_hung);
  std::erase_if(of_time.withheld, is_hung);
  of_time.findings = without_repeats(std::move(of_time.findings));
  append(std::move(of_time), diagnosis);
  add_starvation(evidence, diagnosis.findings);
  diagnosis.alarms =
      add_alarm_findings(evidence, diagnosis.loops, diagnosis.findings);
  return diagnosis;
}

Diagnosis diagnose_dump(const View& view) {
  Diagnosis diagnosis = diagnose(view);
  std::erase_if(diagnosis.findings, [](const Finding& finding) {
    return !finding.kind().shows_in_dump;
  });
  std::erase_if(diagnosis.withheld,
                [](const Withheld& one) { return !one.shows_in_dump(); });
  return diagnosis;
}

}  // namespace gpuprof::analysis
