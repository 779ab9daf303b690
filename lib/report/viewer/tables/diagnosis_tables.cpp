#include <fmt/format.h>

#include <algorithm>

#include "lib/analysis/diagnosis.h"
#include "lib/base/text.h"
#include "lib/profile/code/quote.h"
#include "lib/report/findings/findings.h"
#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"
#include "lib/report/words/devices/health.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/steps.h"
#include "lib/report/words/words.h"

namespace gpuprof::report::viewer {
namespace {

using analysis::Diagnosis;
using analysis::Finding;
using analysis::View;
using profile::Gpu;

void write_findings(const View& view, const Diagnosis& diagnosis,
                    Output& output) {
  Table(output, "findings", diagnosis.findings)
      .column("kind", [](const Finding& f) { return f.kind().name; })
      .column("cause", [](const Finding& f) { return wording_of(f).cause; })
      .column("advice", [](const Finding& f) { return wording_of(f).advice; })
      .column("source",
              [&](const Finding& f) {
                return quote(view.profile(), *f.process, f.place);
              })
      .column("file", &Finding::file)
      .column("line", &Finding::line)
      .column("place",
              [](const Finding& f) {
                return f.place == nullptr ? ""
                                          : printable(f.place->short_path());
              })
      .column("process", [](const Finding& f) {
        return f.blames_process ? short_name(*f.process) : "";
      });
}

std::string use_of(const profile::DeviceUse& use) {
  std::vector<std::string> parts;
  if (use.utilization_percent) {
    parts.push_back(fmt::format("{:.0f}% busy", *use.utilization_percent));
  }
  if (use.peak_memory) parts.push_back(bytes_text(*use.peak_memory) + " used");
  if (use.power_watts) {
    parts.push_back(fmt::format("{:.0f} W", *use.power_watts));
  }
  for (std::string& figure : health_figures(use.health)) {
    parts.push_back(std::move(figure));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void write_gpus(const View& view, Output& output) {
  using profile::GpuTime;
  const std::vector<const Gpu*> gpus = view.gpus();
  const auto time = [](auto field) {
    return [field](const Gpu* gpu) { return gpu->time.*field; };
  };
  Table(output, "gpus", gpus)
      .column("process", &Gpu::process)
      .column("device",
              [](const Gpu* gpu) {
                return gpu->ordinal ? std::to_string(*gpu->ordinal) : gpu->uuid;
              })
      .column("name", &Gpu::name)
      .column("use", [](const Gpu* gpu) { return use_of(gpu->use); })
      .column("isWhole",
              [&](const Gpu* gpu) {
                return !view.profile()
                            .captures
                                [view.profile().processes[gpu->process].capture]
                            .is_incomplete;
              })
      .column("events", time(&GpuTime::events))
      .column("span", time(&GpuTime::span))
      .column("idle", time(&GpuTime::idle))
      .column("compute", time(&GpuTime::compute))
      .column("communication", time(&GpuTime::communication))
      .column("exposed",
              [](const Gpu* gpu) { return gpu->time.exposed_communication(); })
      .column("copies", [](const Gpu* gpu) { return gpu->time.copies(); })
      .column("overlap", time(&GpuTime::overlap));
}

// Of a GPU's idle time, or of a process's slow steps.
struct OwnedShare : analysis::Share {
  std::size_t owner;  // Its row in the table of those.
};

void write_shares(std::string_view name, const std::vector<OwnedShare>& shares,
                  Output& output) {
  Table(output, name, shares)
      .column("owner", &OwnedShare::owner)
      .column("cause", [](const OwnedShare& s) { return name_of(s.cause); })
      .column("phrase", [](const OwnedShare& s) { return phrase_of(s.cause); })
      .column("place",
              [](const OwnedShare& s) {
                return s.place != nullptr ? describe(*s.place) : "";
              })
      .column("time", &OwnedShare::time);
}

void write_idle_causes(const View& view, const Diagnosis& diagnosis,
                       Output& output) {
  const std::vector<const Gpu*> gpus = view.gpus();
  std::vector<OwnedShare> shares;
  for (const analysis::IdleTime& idle : diagnosis.idle) {
    const std::size_t row = std::ranges::find(gpus, idle.gpu) - gpus.begin();
    for (const analysis::Share& share : shares_of(idle.charges)) {
      shares.push_back({share, row});
    }
  }
  write_shares("idleCauses", shares, output);
}

void write_steps(const Scope& scope, const Diagnosis& diagnosis,
                 Output& output) {
  using analysis::Step;
  using analysis::Steps;
  std::vector<Step> steps;
  std::vector<OwnedShare> excess;
  for (std::size_t row = 0; row < diagnosis.steps.size(); ++row) {
    const Steps& loop = diagnosis.steps[row];
    steps.insert(steps.end(), loop.steps.begin(), loop.steps.end());
    for (const analysis::Share& share : loop.excess) {
      excess.push_back({share, row});
    }
  }
  Table(output, "loops", diagnosis.steps)
      .column("process",
              [&](const Steps& s) {
                return scope.profile().threads[s.thread].process;
              })
      .column("count", [](const Steps& s) { return s.steps.size(); })
      .column("median", &Steps::median)
      .column("isSampled", &Steps::sampled)
      .column("whyNone", why_no_steps);
  Table(output, "steps", steps)
      .rising_column("start", &Step::start)
      .column("duration", &Step::duration)
      .column("isSlow", &Step::slow);
  write_shares("stepExcess", excess, output);
}

void write_phases(const Scope& scope, const Diagnosis& diagnosis,
                  Output& output) {
  struct Entry {
    std::size_t process;
    std::string_view name;
    Nanos time;
  };
  std::vector<Entry> entries;
  for (const analysis::LoopPhases& loop : diagnosis.loops) {
    for (std::size_t i = 0; i < loop.phases.size(); ++i) {
      if (loop.phases[i].time == 0) continue;
      entries.push_back({scope.profile().threads[loop.thread].process,
                         analysis::name_of(static_cast<analysis::Phase>(i)),
                         loop.phases[i].time});
    }
  }
  Table(output, "phases", entries)
      .column("process", &Entry::process)
      .column("name", &Entry::name)
      .column("time", &Entry::time);
}

void write_compiles(const Diagnosis& diagnosis, Output& output) {
  using analysis::CompileTime;
  Table(output, "compiles", diagnosis.compiles)
      .column("process", &CompileTime::process)
      .column("time", &CompileTime::total)
      .column("phases",
              [](const CompileTime& c) { return phases_text(c.phases); });
}

}  // namespace

void write_diagnosis_tables(const Scope& scope, const Diagnosis& diagnosis,
                            Output& output) {
  write_findings(scope.view(), diagnosis, output);
  write_gpus(scope.view(), output);
  write_idle_causes(scope.view(), diagnosis, output);
  write_steps(scope, diagnosis, output);
  write_phases(scope, diagnosis, output);
  write_compiles(diagnosis, output);
  write_rank_tables(scope, diagnosis.jobs, output);
}

}  // namespace gpuprof::report::viewer
