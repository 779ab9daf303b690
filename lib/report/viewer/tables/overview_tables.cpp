#include <fmt/format.h>

#include <array>

#include "lib/control/agent_endpoint.h"
#include "lib/report/findings/findings.h"
#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"
#include "lib/report/words/ncu_command.h"
#include "lib/report/words/quality.h"
#include "lib/report/words/words.h"

namespace gpuprof::report::viewer {
namespace {

using analysis::View;
using profile::Notice;
using profile::Process;
using profile::Thread;

std::string filters_of(const analysis::ViewOptions& options) {
  std::vector<std::string> flags;
  flags.reserve(options.threads.size());
  for (const std::string& thread : options.threads) {
    flags.push_back("--thread " + thread);
  }
  if (!options.ranks.empty()) {
    flags.push_back(fmt::format("--rank {}", fmt::join(options.ranks, ",")));
  }
  if (!options.pids.empty()) {
    flags.push_back(fmt::format("--process {}", fmt::join(options.pids, ",")));
  }
  if (options.range.from > 0) {
    flags.push_back(fmt::format("--from {}s", to_seconds(options.range.from)));
  }
  if (options.range.to != profile::TimeRange().to) {
    flags.push_back(fmt::format("--to {}s", to_seconds(options.range.to)));
  }
  if (!options.native) flags.emplace_back("--no-native");
  return fmt::format("{}", fmt::join(flags, " "));
}

void write_job(const Scope& scope, const ExportOptions& options,
               Output& output) {
  const View& view = scope.view();
  const profile::Profile& profile = view.profile();
  const std::array one_row = {0};
  const auto just = [](const auto& value) {
    return [value](int) { return value; };
  };
  Table(output, "job", one_row)
      .column("duration", just(profile.duration))
      .column("rate", just(profile.rate_hz > 0 ? rate_text(profile) : ""))
      .column("metric", just(name_of(view.options().metric)))
      .column("pool", just(view.pool_name()))
      .column("hasThreadFilter", just(!view.options().threads.empty()))
      .column("ncuCommand", just(ncu_command(view).value_or("")))
      .column("lines", just(options.lines))
      .column("filters", just(filters_of(view.options())));
}

void write_threads(const Scope& scope, Output& output) {
  const profile::Profile& profile = scope.profile();
  Table(output, "processes", profile.processes)
      .column("name", [](const Process& p) { return short_name(p); })
      .column("command", [](const Process& p) { return command_line(p); })
      .column("pid", &Process::pid)
      .column("rank", [](const Process& p) { return p.rank.value_or(-1); })
      .column("host", &Process::host)
      .column("role", &Process::role)
      .column("capture", &Process::capture)
      .column("selected", [&](const Process& p) -> bool {
        return scope.processes()[&p - profile.processes.data()];
      });
  Table(output, "threads", profile.threads)
      .column("process", &Thread::process)
      .column("tid", &Thread::tid)
      .column("name", &Thread::name)
      .column("isAgent",
              [](const Thread& thread) {
                return thread.name == control::kAgentThreadName;
              })
      .column("selected", [&](const Thread& thread) {
        return scope.has_thread(&thread - profile.threads.data());
      });
}

void write_warnings(const Scope& scope, std::span<const Notice> withheld,
                    Output& output) {
  std::vector<Notice> notices = scope.profile().notices;
  notices.insert(notices.end(), withheld.begin(), withheld.end());
  if (const auto horizon = scope.horizon()) {
    notices.push_back(
        {fmt::format("the timeline and the memory chart end {:.3f} s into the "
                     "capture, because a page holds {} million events; with no "
                     "range selected, all sums are of the whole capture",
                     to_seconds(*horizon), kMaxTimelineItems / 1'000'000),
         "pass --from and --to for another part, or --rank or --thread"});
  }
  Table(output, "warnings", notices)
      .column("text", &Notice::text)
      .column("fix", &Notice::fix);
}

// The keys are those of `report --json`.
void write_quality(const View& view, Output& output) {
  const std::vector<Figure> figures = quality_figures(view);
  Table(output, "quality", figures)
      .column("key", &Figure::first)
      .column("value", &Figure::second);
}

}  // namespace

void write_overview_tables(const Scope& scope,
                           const analysis::Diagnosis& diagnosis,
                           const ExportOptions& options, Output& output) {
  write_job(scope, options, output);
  write_threads(scope, output);
  write_warnings(scope, notices_of(diagnosis.withheld), output);
  write_quality(scope.view(), output);
}

}  // namespace gpuprof::report::viewer
