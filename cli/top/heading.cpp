#include "cli/top/heading.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/analysis/diagnosis.h"
#include "lib/base/text.h"
#include "lib/report/findings/findings.h"
#include "lib/report/words/words.h"

namespace gpuprof::top {
namespace {

using analysis::View;
using profile::Profile;

std::string busy_share(const profile::Gpu& gpu, const Profile& profile) {
  const profile::GpuTime& time = gpu.time;
  if (time.events == 0 && gpu.use.utilization_percent) {
    return fmt::format("{:.0f}% busy (whole device)",
                       *gpu.use.utilization_percent);
  }
  // Of the window: a GPU with one kernel in it was not busy throughout.
  return report::percent(time.span - time.idle,
                         std::max(time.span, profile.duration)) +
         " busy";
}

std::string gpus_text(const View& view) {
  const Profile& profile = view.profile();
  const std::vector<const profile::Gpu*> gpus = view.gpus();
  std::vector<std::string> parts;
  for (const profile::Gpu* gpu : gpus) {
    if (gpu->time.events == 0 && !gpu->use.utilization_percent) continue;
    const bool of_several = gpus.front()->process != gpus.back()->process;
    parts.push_back(fmt::format(
        "GPU{}{}: {}", gpu->ordinal ? fmt::format(" {}", *gpu->ordinal) : "",
        of_several
            ? " of " + report::short_name(profile.processes[gpu->process])
            : "",
        busy_share(*gpu, profile)));
  }
  if (parts.empty() &&
      std::ranges::any_of(profile.processes, &profile::Process::cuda)) {
    return "GPU: no work seen";
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string window_text(const Profile& profile) {
  std::string text = fmt::format(
      "Last {:.1f} s: {}, {}, {} at {}", to_seconds(profile.duration),
      report::counted(profile.processes.size(), "process", "processes"),
      report::counted(profile.threads.size(), "thread"),
      report::counted(profile.timing.ticks, "tick"),
      report::rate_text(profile));
  if (profile.timing.late > 0) {
    text += fmt::format(", {} late", profile.timing.late);
  }
  if (profile.timing.unsampled_ns >= 50 * kMillisecond) {
    text += fmt::format(
        "; {:.1f} s not sampled",
        to_seconds(static_cast<Nanos>(profile.timing.unsampled_ns)));
  }
  if (const auto lost = profile.dropped.all()) {
    text += fmt::format("; {} dropped", report::counted(lost, "event"));
  }
  return text;
}

}  // namespace

Lines heading_of(const View& view) {
  const Profile& profile = view.profile();
  Lines lines;
  if (!profile.processes.empty()) {
    lines.push_back(
        {report::describe(profile.processes.front()), Line::Style::kStrong});
  }
  lines.push_back({window_text(profile)});
  if (std::string gpus = gpus_text(view); !gpus.empty()) {
    lines.push_back({std::move(gpus)});
  }
  const std::vector<analysis::Finding> findings = diagnose(view).findings;
  if (!findings.empty()) {
    const analysis::Finding& first = findings.front();
    const bool names_process = first.process != nullptr &&
                               !first.kind().compares_ranks &&
                               profile.processes.size() > 1;
    lines.push_back(
        {printable(fmt::format(
             "{}: {}{}", first.kind().name,
             names_process ? report::short_name(*first.process) + ": " : "",
             report::text_of(first))),
         Line::Style::kWarning});
  }
  return lines;
}

}  // namespace gpuprof::top
