#include "cli/print/gpu_summary.h"

#include <fmt/format.h>

#include <span>

#include "cli/print/words.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

constexpr std::size_t kGpusListed = 8;

void print_use(const analysis::DeviceUse& use, Output& output) {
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
  if (!parts.empty()) {
    output.print("  whole device: {}\n", fmt::join(parts, ", "));
  }
}

}  // namespace

void print_gpus(const analysis::View& view, Output& output) {
  const std::vector<const analysis::Gpu*> gpus = view.gpus();
  for (const analysis::Gpu* gpu :
       std::span(gpus).first(std::min(gpus.size(), kGpusListed))) {
    const analysis::Process& process = view.profile().processes[gpu->process];
    const analysis::GpuTime& time = gpu->time;
    output.print("GPU {}", gpu->ordinal ? std::to_string(*gpu->ordinal)
                                        : printable(gpu->uuid));
    if (!gpu->name.empty()) output.print(" ({})", printable(gpu->name));
    output.print(" of {}", short_name(process));
    if (time.events > 0) {
      output.print(": idle {}, compute {}, other {} of {:.2f} s; {}",
                   percent(time.idle, time.span),
                   percent(time.compute, time.span),
                   percent(time.non_compute(), time.span),
                   to_seconds(time.span), counted(time.events, "event"));
    }
    output.write("\n");
    print_use(gpu->use, output);
  }
  if (gpus.size() > kGpusListed) {
    output.print("and {}; see `gpuprof report --json`.\n",
                 counted(gpus.size() - kGpusListed, "more GPU"));
  }
}

}  // namespace gpuprof::cli
