#include "lib/analysis/devices/gpu_health.h"

#include <algorithm>
#include <set>

namespace gpuprof::analysis {
namespace {

constexpr double kMinSlowedShare = 0.2;
constexpr std::uint64_t kMinReadings = 2;
constexpr std::size_t kMaxGpusNamed = 3;

bool has(const Gpu& gpu, GpuHealth::Problem problem) {
  const DeviceHealth& health = gpu.use.health;
  switch (problem) {
    case GpuHealth::Problem::kLost:
      return health.is_lost;
    case GpuHealth::Problem::kXid:
      return !health.xids.empty();
    case GpuHealth::Problem::kThrottled:
      return health.readings >= kMinReadings &&
             health.throttled_share() >= kMinSlowedShare;
    case GpuHealth::Problem::kNarrowLink:
      return health.pcie_width > 0U &&
             health.pcie_width < health.max_pcie_width;
    case GpuHealth::Problem::kEcc:
      break;
  }
  return health.uncorrected_ecc_errors > 0U;
}

}  // namespace

bool is_throttled(const Gpu& gpu) {
  return has(gpu, GpuHealth::Problem::kThrottled);
}

std::vector<Finding> gpu_health_findings(const View& view) {
  const Profile& profile = view.profile();
  std::vector<Finding> findings;
  for (const GpuHealth::Problem problem :
       {GpuHealth::Problem::kLost, GpuHealth::Problem::kXid,
        GpuHealth::Problem::kThrottled, GpuHealth::Problem::kNarrowLink,
        GpuHealth::Problem::kEcc}) {
    const bool is_alone =
        std::ranges::any_of(profile.gpus, [&](const Gpu& gpu) {
          return profile.processes[gpu.process].rank &&
                 gpu.use.health.readings > 0 && !has(gpu, problem);
        });
    std::set<std::string_view> named;
    for (const Gpu* gpu : view.gpus()) {
      if (!has(*gpu, problem) || !named.insert(gpu->uuid).second) continue;
      const Process& process = profile.processes[gpu->process];
      if (named.size() > kMaxGpusNamed) {
        ++findings.back().other_processes;
      } else {
        findings.push_back(
            {.details = GpuHealth{problem, gpu, is_alone && process.rank},
             .process = &process});
      }
    }
  }
  return findings;
}

}  // namespace gpuprof::analysis
