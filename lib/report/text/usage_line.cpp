#include "lib/report/text/usage_line.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

#include "lib/analysis/usage/cpu_use.h"
#include "lib/analysis/usage/growth.h"
#include "lib/base/text.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using MeasuredProcesses = std::span<const profile::Process* const>;

constexpr double kMinShownQueue = 0.1;

// Of the group of CPUs with the longest queue.
std::string_view why_queued(const analysis::View& view) {
  const profile::Profile& profile = view.profile();
  std::vector<analysis::CpuGroup> groups =
      analysis::groups_by_affinity(profile);
  std::erase_if(groups, [&](const analysis::CpuGroup& group) {
    return std::ranges::none_of(group.processes, [&](std::size_t index) {
      return view.is_selected(profile.processes[index]);
    });
  });
  if (groups.empty()) return {};
  const analysis::CpuGroup& worst =
      *std::ranges::max_element(groups, {}, &analysis::CpuGroup::queued);
  return worst.throttled() >= kMinShownQueue ? " (a quota)"
         : suffers_from_other_load(worst)    ? " (other load on the host)"
                                             : "";
}

std::string cpu_part(const analysis::View& view, MeasuredProcesses processes) {
  double cpu = 0;
  double queued = 0;
  Nanos from = processes.front()->usage.readings.front().time;
  Nanos to = from;
  for (const profile::Process* process : processes) {
    const profile::Usage& usage = process->usage;
    cpu += to_seconds(usage.cpu().value_or(0));
    queued += to_seconds(usage.queued().value_or(0));
    from = std::min(from, usage.readings.front().time);
    to = std::max(to, usage.readings.back().time);
  }
  const double window = to_seconds(to - from);
  std::string text = fmt::format("CPUs: {:.1f} busy", cpu / window);
  // A process that hardly runs has a share that means nothing.
  if (queued >= kMinShownQueue * std::max(cpu + queued, window / 2)) {
    text += fmt::format(", threads queued {}{}",
                        share_text(queued / (cpu + queued)), why_queued(view));
  }
  return text;
}

std::string growth_part(const profile::Profile& profile,
                        MeasuredProcesses processes) {
  std::uint64_t fastest = 0;
  std::string text;
  for (const profile::Process* process : processes) {
    for (const auto& [growth, what] :
         {std::pair(analysis::resident_growth(process->usage), "growing"),
          {analysis::copied_growth(profile, *process), "private growing"}}) {
      if (!growth || growth->bytes_per_second() <= fastest) continue;
      fastest = growth->bytes_per_second();
      text = fmt::format(
          "; {} {}/s{}", what, bytes_text(fastest),
          processes.size() > 1 ? " in " + short_name(*process) : "");
    }
  }
  return text;
}

// Not a sum, which would count shared pages many times.
std::string memory_part(MeasuredProcesses processes) {
  const profile::Usage& usage =
      std::ranges::max(processes, {}, [](const profile::Process* process) {
        return process->usage.readings.back().rss_bytes;
      })->usage;
  std::string text = fmt::format(
      "{}: {} resident", processes.size() > 1 ? "Largest process" : "Memory",
      bytes_text(usage.readings.back().rss_bytes));
  if (usage.memory_limit &&
      usage.readings.back().rss_bytes > *usage.memory_limit / 2) {
    text += fmt::format(" (the limit is {})", bytes_text(*usage.memory_limit));
  }
  return text;
}

}  // namespace

std::string usage_line(const analysis::View& view) {
  std::vector<const profile::Process*> processes;
  for (const profile::Process& process : view.profile().processes) {
    if (process.usage.cpu() && view.is_selected(process)) {
      processes.push_back(&process);
    }
  }
  if (processes.empty()) return {};
  return fmt::format("{}. {}{}.", cpu_part(view, processes),
                     memory_part(processes),
                     growth_part(view.profile(), processes));
}

}  // namespace gpuprof::report
