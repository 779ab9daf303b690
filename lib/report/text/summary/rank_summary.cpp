#include "lib/report/text/summary/rank_summary.h"

#include "lib/base/text.h"
#include "lib/capture/roles.h"
#include "lib/report/words/ranks.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::Rank;

constexpr std::size_t kPositionsListed = 6;
constexpr std::size_t kRanksInFull = 4;
constexpr std::size_t kOddRanksShown = 2;

double waiting(const Rank* rank) { return 100 * rank->share(rank->waiting); }

std::string waiting_text(const analysis::Job& job,
                         const analysis::RanksAt& group) {
  std::vector<const Rank*> ranks;
  ranks.reserve(group.ranks.size());
  for (const int number : group.ranks) ranks.push_back(&job.rank(number));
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
    std::vector<analysis::RanksAt> groups = group_by_position(job);
    std::stable_partition(
        groups.begin(), groups.end(), [&](const analysis::RanksAt& group) {
          return std::ranges::any_of(group.ranks, [&](int number) {
            return job.rank(number).is_blamed;
          });
        });
    for (const analysis::RanksAt& group :
         std::span(groups).first(std::min(groups.size(), kPositionsListed))) {
      output.print("  {:>8}  {}\n", waiting_text(job, group),
                   printable(position_text(group)));
    }
    if (groups.size() > kPositionsListed) {
      output.print("  and {}; see `gpuprof report --json`.\n",
                   counted(groups.size() - kPositionsListed, "more place"));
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
                            (rank->is_blamed && ++odd <= kOddRanksShown);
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
