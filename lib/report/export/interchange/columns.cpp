#include "lib/report/export/interchange/columns.h"

#include <algorithm>
#include <array>

namespace gpuprof::report {
namespace {

using analysis::Metric;

constexpr std::array kMetrics = {
    Metric::kSamples, Metric::kWall, Metric::kCpu,  Metric::kGil,
    Metric::kGpu,     Metric::kApi,  Metric::kNvtx, Metric::kAlloc,
    Metric::kLive,    Metric::kPeak};

bool may_have(const profile::Profile& profile, Metric metric) {
  if (is_of_memory(metric)) return !profile.pools.empty();
  return weighs_samples(metric) ? !profile.cells.empty()
                                : !profile.events.empty();
}

}  // namespace

void for_each_column(const analysis::View& view,
                     const std::function<void(const analysis::View&)>& visit) {
  for (const Metric metric : kMetrics) {
    const bool is_default = metric == view.options().metric;
    if (!is_default && !may_have(view.profile(), metric)) continue;
    const analysis::View weighed = with_metric(view, metric);
    const bool has_any = std::ranges::any_of(
        weighed.samples(), [](const auto& sample) { return sample.value > 0; });
    if (is_default || has_any) visit(weighed);
  }
}

std::string_view unit_in_columns(Metric metric) {
  return metric == Metric::kSamples ? "count"
         : is_of_memory(metric)     ? "bytes"
                                    : "nanoseconds";
}

std::string function_name_of(const profile::Frame& frame) {
  if (frame.kind == profile::Frame::Kind::kPython &&
      !frame.qualified_name.empty()) {
    return frame.qualified_name;
  }
  return frame.name == "??" ? analysis::label(frame) : frame.name;
}

}  // namespace gpuprof::report
