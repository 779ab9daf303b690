#include "lib/report/text/heading.h"

#include <algorithm>

#include "lib/capture/pools.h"
#include "lib/report/words/quality.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::View;

bool is_only_traces(const View& view) {
  const auto& captures = view.profile().captures;
  return !captures.empty() &&
         std::ranges::all_of(captures, &profile::Capture::is_trace);
}

void print_event_quality(const View& view, Output& output) {
  const analysis::Quality& quality = view.quality();
  const std::uint64_t dropped = view.profile().dropped.all();
  const std::uint64_t on_host =
      quality.host_events + view.profile().memory_events;
  const std::uint64_t unfinished = view.profile().unfinished_gpu_events;
  if (quality.gpu_events + on_host + dropped + unfinished == 0) return;
  output.print("Events: {} on GPUs, {} on the host, {} dropped",
               quality.gpu_events, on_host, dropped);
  if (unfinished > 0) output.print("; {} outlasted the window", unfinished);
  if (quality.inferred > 0) {
    output.print("; {} with an inferred stack", quality.inferred);
  }
  if (quality.launch_not_seen > 0) {
    output.print("; {} without their launch", quality.launch_not_seen);
  }
  output.write(".\n");
}

}  // namespace

bool is_only_snapshots(const View& view) {
  return view.profile().rate_hz == 0 && view.profile().snapshots > 0;
}

void print_heading(const View& view, Output& output) {
  const profile::Profile& profile = view.profile();
  const profile::TimeRange& range = view.options().range;
  if (is_only_snapshots(view)) {
    output.print("{} of PyTorch's CUDA allocator",
                 counted(profile.snapshots, "snapshot"));
    if (profile.memory_events > 0) {
      output.print(", with a history of {} over {:.1f} s; metric: {}",
                   counted(profile.memory_events, "event"),
                   to_seconds(profile.duration),
                   name_of(view.options().metric));
    }
    return output.write("\n");
  }
  output.print(
      "{:.1f} s {}, {}, {}", to_seconds(profile.duration),
      is_only_traces(view) ? "traced by PyTorch" : "at " + rate_text(profile),
      counted(profile.processes.size(), "process", "processes"),
      counted(profile.threads.size(), "thread"));
  if (std::ranges::any_of(profile.captures, &profile::Capture::is_incomplete)) {
    output.write(", INCOMPLETE");
  }
  if (range.from > 0 || range.to < profile.duration) {
    output.print(", from {:g} s to {:g} s", to_seconds(range.from),
                 to_seconds(std::min(range.to, profile.duration)));
  }
  output.print("; metric: {}", name_of(view.options().metric));
  if (is_of_memory(view.options().metric) && !view.pool_name().empty()) {
    output.print(", in the pool {}{}", view.pool_name(),
                 view.pool_name() == capture::kHostPool ? " (estimates)" : "");
  }
  output.write("\n");
}

void print_quality(const View& view, bool verbose, Output& output) {
  if (is_only_traces(view)) {
    return print_event_quality(view, output);
  }
  const analysis::Quality& quality = view.quality();
  const profile::Timing& timing = view.profile().timing;
  output.print("Quality: {}, {} unsettled, {} truncated; {} of {} late",
               counted(quality.samples, "sample"), quality.unsettled,
               quality.truncated, timing.late, counted(timing.ticks, "tick"));
  if (timing.throttled > 0) {
    output.print(", {} put off by --max-pause", timing.throttled);
  }
  if (timing.cpu_throttled > 0) {
    output.print(", {} put off by --max-cpu", timing.cpu_throttled);
  }
  if (timing.unsampled_ns >= 50 * kMillisecond) {
    output.print("; {:.1f} s not sampled",
                 to_seconds(static_cast<Nanos>(timing.unsampled_ns)));
  }
  output.print("; longest pause {} µs.\n",
               timing.longest_pause_ns / kMicrosecond);
  print_event_quality(view, output);
  if (!verbose || quality.native + quality.native_missing == 0) return;
  output.print("Native stacks: {} reach the root, {} have a gap",
               percent(quality.native_rooted, quality.native),
               percent(quality.native_gaps, quality.native));
  if (quality.native_missing > 0) {
    output.print("; missing from {}",
                 counted(quality.native_missing, "sample"));
  }
  output.print("; sampler: {}.\n", sampler_name(timing));
}

}  // namespace gpuprof::report
