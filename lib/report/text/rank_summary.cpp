#include "lib/report/text/rank_summary.h"

#include "lib/analysis/rank_phrases.h"
#include "lib/base/text.h"
#include "lib/capture/roles.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::Rank;

constexpr std::size_t kCrowdsListed = 6;
constexpr std::size_t kRanksInFull = 4;
constexpr std::size_t kOddRanksShown = 2;

double waiting(const Rank* rank) { return 100 * rank->share(rank->waiting); }

std::string waiting_text(std::span<const Rank* const> ranks) {
  const auto [least, most] = std::ranges::minmax(ranks, {}, waiting);
  return waiting(most) - waiting(least) < 1
             ? fmt::format("{:.0f}%", waiting(most))
             : fmt::format("{:.0f}-{:.0f}%", waiting(least), waiting(most));
}

}  // namespace

void print_ranks(const analysis::View& view,
                 const analysis::Diagnosis& diagnosis, Output& output) {
  for (const analysis::Job& job : diagnosis.jobs) {
    if (job.ranks.size() < 2 || !job.is_coupled) continue;
    const std::string& id = view.profile().processes[job.ranks[0].process].job;
    output.print("\n{} ranks{}, by {}, and where they mostly are:\n",
                 job.ranks.size(), id.empty() ? "" : " of job " + printable(id),
                 job.ranks[0].gpu != nullptr
                     ? "how long their GPUs only communicate"
                     : "how long they wait for each other");
    std::vector<analysis::Crowd> crowds = crowds_of(job.ranks);
    std::stable_partition(
        crowds.begin(), crowds.end(), [](const analysis::Crowd& crowd) {
          return std::ranges::any_of(crowd.ranks, &Rank::is_odd);
        });
    for (const analysis::Crowd& crowd :
         std::span(crowds).first(std::min(crowds.size(), kCrowdsListed))) {
      output.print("  {:>8}  {}\n", waiting_text(crowd.ranks),
                   printable(crowds_text(std::span(&crowd, 1))));
    }
    if (crowds.size() > kCrowdsListed) {
      output.print("  and {}; see `gpuprof report --json`.\n",
                   counted(crowds.size() - kCrowdsListed, "more place"));
    }
  }
}

std::vector<bool> represented(const analysis::View& view,
                              const analysis::Diagnosis& diagnosis) {
  const auto& processes = view.profile().processes;
  std::set<std::pair<std::string, int>> hidden;
  for (const analysis::Job& job : diagnosis.jobs) {
    std::vector<const Rank*> ranks;
    for (const Rank& rank : job.ranks) {
      if (view.is_selected(processes[rank.process])) ranks.push_back(&rank);
    }
    if (ranks.size() <= kRanksInFull) continue;
    std::ranges::stable_sort(ranks, {}, waiting);
    std::size_t odd = 0;
    for (const Rank* rank : ranks) {
      const bool is_shown = rank == ranks[ranks.size() / 2] ||
                            (rank->is_odd && ++odd <= kOddRanksShown);
      if (!is_shown) hidden.emplace(processes[rank->process].job, rank->number);
    }
  }
  std::vector<bool> result;
  result.reserve(processes.size());
  for (const profile::Process& process : processes) {
    result.push_back(
        process.rank ? hidden.contains({process.job, *process.rank})
                     : !hidden.empty() && process.role == capture::kLauncher);
  }
  return result;
}

}  // namespace gpuprof::report
