#include "lib/report/text/text_report.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/capture/pools.h"
#include "lib/capture/roles.h"
#include "lib/control/agent_endpoint.h"
#include "lib/report/text/diagnosis.h"
#include "lib/report/text/gpu_summary.h"
#include "lib/report/text/memory_summary.h"
#include "lib/report/text/rank_summary.h"
#include "lib/report/text/stack_dump.h"
#include "lib/report/text/usage_line.h"
#include "lib/report/words/ncu_command.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::Grouping;
using analysis::Row;
using analysis::Sample;
using analysis::View;

constexpr std::size_t kSummaryThreads = 8;
constexpr std::size_t kSummaryRows = 5;

struct ThreadSamples {
  const profile::Thread* thread = nullptr;
  std::vector<Sample> samples;
  std::uint64_t active = 0;  // Running, or waiting for the GIL.
  bool is_main = false;
};

bool is_only_snapshots(const View& view) {
  return view.profile().rate_hz == 0 && view.profile().snapshots > 0;
}

bool is_only_traces(const View& view) {
  const auto& captures = view.profile().captures;
  return !captures.empty() &&
         std::ranges::all_of(captures, &profile::Capture::is_trace);
}

std::string amount(const View& view, std::uint64_t value) {
  if (view.options().metric == analysis::Metric::kSamples) {
    return std::to_string(value);
  }
  if (is_of_memory(view.options().metric)) return bytes_text(value);
  const double seconds = to_seconds(static_cast<Nanos>(value));
  // Kernels take microseconds, and their times are measured, not sampled.
  return source_of(view.options().metric)
             ? fmt::format("{:.3f} ms", 1e3 * seconds)
             : fmt::format("{:.3f} s", seconds);
}

void print_heading(const View& view, Output& output) {
  const profile::Profile& profile = view.profile();
  const profile::TimeRange& range = view.options().range;
  if (is_only_snapshots(view)) {
    return output.print("{} of PyTorch's CUDA allocator\n",
                        counted(profile.snapshots, "snapshot"));
  }
  output.print(
      "{:.1f} s {}, {}, {}", to_seconds(profile.duration),
      is_only_traces(view) ? "traced by PyTorch" : "at " + rate_text(profile),
      counted(profile.processes.size(), "process", "processes"),
      counted(profile.threads.size(), "thread"));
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

void print_footer(const View& view, Output& output) {
  if (is_only_snapshots(view)) return;
  if (is_only_traces(view)) {
    output.write("\n");
    return print_event_quality(view, output);
  }
  const analysis::Quality& quality = view.quality();
  const profile::Timing& timing = view.profile().timing;
  output.print("\nQuality: {}, {} unsettled, {} truncated; {} of {} late",
               counted(quality.samples, "sample"), quality.unsettled,
               quality.truncated, timing.late, counted(timing.ticks, "tick"));
  if (timing.throttled > 0) {
    output.print(", {} put off by --max-pause", timing.throttled);
  }
  if (timing.unsampled_ns >= 50 * kMillisecond) {
    output.print("; {:.1f} s not sampled",
                 to_seconds(static_cast<Nanos>(timing.unsampled_ns)));
  }
  output.print("; longest pause {} µs.\n",
               timing.longest_pause_ns / kMicrosecond);
  print_event_quality(view, output);
  if (quality.native + quality.native_missing == 0) return;
  output.print("Native stacks: {} reach the root, {} have a gap",
               percent(quality.native_rooted, quality.native),
               percent(quality.native_gaps, quality.native));
  if (quality.native_missing > 0) {
    output.print("; missing from {}",
                 counted(quality.native_missing, "sample"));
  }
  output.write(".\n");
}

void print_largest(const View& view, const std::vector<Sample>& samples,
                   Grouping grouping, std::string_view title, Output& output) {
  const std::uint64_t total = sum(samples);
  std::size_t printed = 0;
  for (const Row& row : group(view, samples, grouping)) {
    if (printed == kSummaryRows || row.self == 0 || row.self < total / 100) {
      break;
    }
    if (grouping != Grouping::kOwnLine &&
        row.frame.kind == profile::Frame::Kind::kMarker) {
      continue;
    }
    const bool in_bytes = is_of_memory(view.options().metric);
    output.print("    {:<10}{:>{}}  {}\n", printed++ == 0 ? title : "",
                 in_bytes ? bytes_text(row.self) : percent(row.self, total),
                 in_bytes ? 10 : 6, describe(row.frame));
  }
}

// "All of it is in model.generate()" does not say enough.
void print_libraries(const View& view, const std::vector<Sample>& samples,
                     Output& output) {
  const std::uint64_t total = sum(samples);
  const Row top = group(view, samples, Grouping::kOwnLine).front();
  if (top.self < total / 4 * 3 || !top.frame.traits.is_own) {
    return;
  }
  std::size_t printed = 0;
  for (const Row& row : group(view, samples, Grouping::kLine)) {
    if (printed == kSummaryRows || row.self <= total / 20) break;
    if (row.frame.kind == profile::Frame::Kind::kPython &&
        !row.frame.traits.is_own) {
      output.print("    {:<10}{:>6}  {}\n", printed++ == 0 ? "libraries" : "",
                   percent(row.self, total), describe(row.frame));
    }
  }
}

void print_thread(const View& view, const ThreadSamples& thread,
                  Output& output) {
  const std::string states =
      describe(group(view, thread.samples, Grouping::kThread).front().states);
  output.print("  {}{}\n", describe(*thread.thread),
               states.empty() ? "" : ": " + states);
  const bool has_python =
      std::ranges::any_of(thread.samples, [&](const Sample& sample) {
        return view.stacks().innermost(
            sample.stack, [](const profile::Frame& frame) {
              return frame.kind == profile::Frame::Kind::kPython;
            });
      });
  print_largest(view, thread.samples,
                has_python ? Grouping::kOwnLine : Grouping::kFunction,
                has_python ? "lines" : "functions", output);
  if (has_python) print_libraries(view, thread.samples, output);
  print_largest(view, thread.samples, Grouping::kOperator, "operators", output);
}

void print_events(const View& view, Output& output) {
  if (view.samples().empty()) return;
  if (view.options().metric == analysis::Metric::kNvtx) {
    return print_largest(view, view.samples(), Grouping::kFunction, "ranges",
                         output);
  }
  const bool on_gpu = view.options().metric == analysis::Metric::kGpu;
  output.print("  Time {}, by the line that asked for it:\n",
               on_gpu ? "on the GPU" : "in CUDA calls");
  print_largest(view, view.samples(), Grouping::kOwnLine, "lines", output);
  print_largest(view, view.samples(), Grouping::kOperator, "operators", output);
  print_largest(view, view.samples(), Grouping::kFunction,
                on_gpu ? "kernels" : "calls", output);
  if (const auto command = on_gpu ? ncu_command(view) : std::nullopt) {
    output.print("  To look inside the top kernel, in a new run:\n    {}\n",
                 *command);
  }
}

void print_memory(const View& view, Output& output) {
  using analysis::Metric;
  if (view.pools().empty()) return;
  output.write("\n");
  print_pools(view, output);
  const bool own_metric = is_of_memory(view.options().metric);
  for (const auto& [metric, title] : {std::pair(Metric::kAlloc, "allocated"),
                                      {Metric::kPeak, "at peak"},
                                      {Metric::kLive, "live"}}) {
    if (own_metric ? metric != view.options().metric
                   : metric == Metric::kAlloc) {
      continue;
    }
    analysis::ViewOptions options = view.options();
    options.metric = metric;
    const View bytes(view.profile(), options);
    print_largest(bytes, bytes.samples(), Grouping::kOwnLine, title, output);
  }
  if (is_only_snapshots(view)) {
    output.write(
        "Blocks have lines only if the job has called "
        "torch.cuda.memory._record_memory_history().\n");
  }
}

void print_threads(const View& view, const std::vector<bool>& represented,
                   Output& output) {
  std::map<const profile::Thread*, ThreadSamples> by_thread;
  for (const Sample& sample : view.samples()) {
    ThreadSamples& thread = by_thread[sample.thread];
    thread.thread = sample.thread;
    thread.samples.push_back(sample);
    const profile::Process& process = view.process_of(*sample.thread);
    // Workers come and go by the dozen, and would crowd out the loop they feed.
    thread.is_main = sample.thread->tid == process.pid &&
                     process.role != capture::kDataLoaderWorker;
    const profile::Activity activity = sample.state->activity;
    if (activity != profile::Activity::kBlocked &&
        activity != profile::Activity::kStopped) {
      thread.active += sample.value;
    }
  }

  std::vector<ThreadSamples> shown;
  for (auto& [key, thread] : by_thread) {
    if (represented[key->process]) continue;
    if (thread.is_main || !view.options().threads.empty() ||
        (thread.active > sum(thread.samples) / 100 &&
         key->name != control::kAgentThreadName)) {
      shown.push_back(std::move(thread));
    }
  }
  // The busiest threads, and the busiest main thread even if it only waits.
  std::ranges::stable_sort(shown, std::greater(), &ThreadSamples::active);
  const auto main = std::ranges::find_if(shown, &ThreadSamples::is_main);
  if (main != shown.end()) std::rotate(shown.begin(), main, main + 1);
  shown.resize(std::min(shown.size(), kSummaryThreads));
  std::ranges::stable_sort(shown, {}, [](const ThreadSamples& thread) {
    return thread.thread->process;
  });

  if (shown.empty() && by_thread.empty()) output.write("\nNo samples.\n");
  const profile::Process* process = nullptr;
  for (const ThreadSamples& thread : shown) {
    const profile::Process* own = &view.process_of(*thread.thread);
    if (std::exchange(process, own) != own) {
      output.print("\n{}\n", describe(*own));
    }
    print_thread(view, thread, output);
  }
  if (by_thread.size() > shown.size()) {
    output.print(
        "\n{} did less, or nothing; see `gpuprof report --by thread`.\n",
        counted(by_thread.size() - shown.size(), "other thread"));
  }
}

}  // namespace

void print_summary(const View& view, Output& output) {
  print_heading(view, output);
  if (const std::string usage = usage_line(view); !usage.empty()) {
    output.print("{}\n", usage);
  }
  const analysis::Diagnosis diagnosis = diagnose(view);
  print_findings(view, diagnosis, output);
  print_withheld(diagnosis, output);
  const bool of_events = source_of(view.options().metric).has_value();
  if (!of_events) print_memory(view, output);
  if (is_of_memory(view.options().metric) || is_only_snapshots(view)) {
    return print_footer(view, output);
  }
  const bool is_hung =
      !of_events &&
      std::ranges::any_of(diagnosis.jobs, &analysis::Job::is_hung);
  if (is_hung) {
    print_standstill(view, diagnosis, output);
  } else {
    print_ranks(view, diagnosis, output);
  }
  print_steps(view, diagnosis, output);
  if (of_events || !view.gpus().empty()) output.write("\n");
  print_gpus(view, diagnosis.idle, output);
  if (of_events) {
    print_events(view, output);
  } else {
    analysis::ViewOptions on_gpu = view.options();
    on_gpu.metric = analysis::Metric::kGpu;
    if (!view.gpus().empty()) {
      print_events(View(view.profile(), on_gpu), output);
    }
    if (!is_hung) print_threads(view, represented(view, diagnosis), output);
  }
  print_footer(view, output);
}

void print_table(const View& view, Grouping grouping, std::size_t limit,
                 Output& output) {
  const std::vector<Row> rows = group(view, view.samples(), grouping);
  const std::uint64_t total = sum(view.samples());
  const std::size_t count =
      limit == 0 ? rows.size() : std::min(limit, rows.size());

  print_heading(view, output);
  const bool of_events = source_of(view.options().metric).has_value();
  output.print("\n{:>7} {:>11} {:>7} {:>11}{}\n", "SELF", "", "TOTAL", "",
               of_events ? "   EVENTS" : "");
  for (const Row& row : std::span(rows).first(count)) {
    std::string name = describe(row.frame);
    if (row.thread != nullptr) {
      name = fmt::format("{} of process {}", describe(*row.thread),
                         view.process_of(*row.thread).pid);
    }
    if (const std::string states = describe(row.states); !states.empty()) {
      name += ": " + states;
    }
    if (grouping == Grouping::kKernel && row.bytes > 0) {
      name += ": " + bytes_text(row.bytes);
    }
    if (of_events) name = fmt::format("{:>7}  {}", row.events, name);
    output.print("{:>7} {:>11} {:>7} {:>11}  {}\n", percent(row.self, total),
                 amount(view, row.self), percent(row.total, total),
                 amount(view, row.total), name);
  }
  if (count < rows.size()) {
    output.print("and {}; --limit 0 shows all.\n",
                 counted(rows.size() - count, "more row"));
  }
  print_footer(view, output);
}

}  // namespace gpuprof::report
