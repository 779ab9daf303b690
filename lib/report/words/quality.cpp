#include "lib/report/words/quality.h"

namespace gpuprof::report {

std::vector<Figure> quality_figures(const analysis::View& view) {
  const analysis::Quality& quality = view.quality();
  const profile::Profile& profile = view.profile();
  const profile::Timing& timing = profile.timing;
  return {{"samples", quality.samples},
          {"late", timing.late},
          {"unsettled", quality.unsettled},
          {"truncated", quality.truncated},
          {"dropped_events", profile.dropped.all()},
          {"longest_pause_us", timing.longest_pause_ns / kMicrosecond},
          {"pauses", timing.pauses},
          {"stops", timing.pauses - timing.interrupts},
          {"paused_us", timing.paused_ns / kMicrosecond},
          {"ticks", timing.ticks},
          {"throttled", timing.throttled},
          {"cpu_throttled", timing.cpu_throttled},
          {"unsampled_us", timing.unsampled_ns / kMicrosecond},
          {"native", quality.native},
          {"native_rooted", quality.native_rooted},
          {"native_gaps", quality.native_gaps},
          {"native_missing", quality.native_missing},
          {"gpu_events", quality.gpu_events},
          {"host_events", quality.host_events},
          {"memory_events", profile.memory_events},
          {"dropped_gpu_events", profile.dropped.gpu},
          {"unfinished_gpu_events", profile.unfinished_gpu_events},
          {"inferred", quality.inferred},
          {"launch_not_seen", quality.launch_not_seen}};
}

std::string_view sampler_name(const profile::Timing& timing) {
  if (timing.used_bpf) return timing.used_ptrace ? "mixed" : "bpf";
  return timing.used_ptrace ? "ptrace" : "none";
}

}  // namespace gpuprof::report
