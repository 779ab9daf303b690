#include "lib/report/text/summary/gpu_summary.h"

#include <fmt/format.h>

#include <span>

#include "lib/base/text.h"
#include "lib/report/text/diagnosis.h"
#include "lib/report/words/devices/health.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

constexpr std::size_t kCausesListed = 5;

void print_causes(const analysis::IdleTime& idle, Output& output) {
  const Nanos span = idle.gpu->time.span;
  std::size_t printed = 0;
  for (const analysis::Share& share : shares_of(idle.charges)) {
    if (share.time < span / 100 || printed == kCausesListed) break;
    output.print("    {:<10}{:>6}  {}\n", printed++ == 0 ? "idle" : "",
                 percent(share.time, span), describe(share));
  }
}

void print_use(const profile::DeviceUse& use, Output& output) {
  std::vector<std::string> parts;
  if (use.utilization_percent) {
    parts.push_back(
        fmt::format("{:.0f}% utilisation", *use.utilization_percent));
  }
  if (use.peak_memory) {
    parts.push_back(fmt::format("{} of {}", bytes_text(*use.peak_memory),
                                bytes_text(use.total_memory.value_or(0))));
  }
  if (use.power_watts) {
    parts.push_back(fmt::format("{:.0f} W", *use.power_watts));
  }
  for (std::string& figure : health_figures(use.health)) {
    parts.push_back(std::move(figure));
  }
  if (!parts.empty()) {
    output.print("  whole device: {}\n", fmt::join(parts, ", "));
  }
}

}  // namespace

void print_gpus(const analysis::View& view,
                std::span<const analysis::IdleTime> idle, std::size_t most,
                Output& output) {
  const std::vector<const profile::Gpu*> gpus = view.gpus();
  for (const profile::Gpu* gpu :
       std::span(gpus).first(std::min(gpus.size(), most))) {
    const profile::Process& process = view.profile().processes[gpu->process];
    const profile::GpuTime& time = gpu->time;
    output.print("GPU {}", gpu->ordinal ? std::to_string(*gpu->ordinal)
                                        : printable(gpu->uuid));
    if (!gpu->name.empty()) output.print(" ({})", printable(gpu->name));
    output.print(" of {}", short_name(process));
    if (view.profile().captures[process.capture].is_incomplete) {
      output.print(
          ": {} and at least {} of compute. The trace lacks events, so its "
          "idle time is not known.\n",
          counted(time.events, "event"), time_text(time.compute));
      continue;
    }
    if (time.events > 0) {
      output.print(
          ", over {} and {}:\n  compute {}, communication {}, copies {}, idle "
          "{}",
          time_text(time.span), counted(time.events, "event"),
          percent(time.compute, time.span),
          percent(time.exposed_communication(), time.span),
          percent(time.copies(), time.span), percent(time.idle, time.span));
    }
    output.write("\n");
    const auto causes = std::ranges::find(idle, gpu, &analysis::IdleTime::gpu);
    if (causes != idle.end()) print_causes(*causes, output);
    print_use(gpu->use, output);
  }
  if (gpus.size() > most) {
    output.print("and {}; see `gpuprof report --json`.\n",
                 counted(gpus.size() - most, "more GPU"));
  }
}

}  // namespace gpuprof::report
