#include "lib/analysis/query/view.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/capture/pools.h"
#include "lib/frameworks/native_names.h"

namespace gpuprof::analysis {
namespace {

// A recorded frame or stack as it is shown, and what was recorded in it.
struct Traits {
  bool unsettled = false;
  bool truncated = false;
  bool native = false;
  bool unrooted = false;
  bool gap = false;
  bool native_missing = false;
  bool inferred = false;
  bool launch_not_seen = false;
};

struct ShownStack {
  StackId stack = kEmptyStack;
  std::optional<FrameId> innermost_operator;
  Traits traits;
};

bool is_plumbing(const Frame& frame) {
  return frameworks::is_dispatch_plumbing(frame.name) ||
         (frame.interpreter &&
          (frame.inlined || frameworks::is_interpreter_plumbing(frame.name)));
}

std::optional<Frame> tidy(const Frame& frame, const ViewOptions& options) {
  if (frame.kind != Frame::Kind::kNative) {
    const bool about_native = frame.is_marker(capture::kGap) ||
                              frame.is_marker(capture::kUnwindFailed) ||
                              frame.is_marker(capture::kNoNativeStack);
    if (about_native && !options.native) return std::nullopt;
    return frame;
  }
  if (!options.native) return std::nullopt;
  if (auto name = frameworks::operator_entered_by(frame.name)) {
    if (!options.all_frames || !frameworks::is_redispatch(frame.name)) {
      return Frame{.kind = Frame::Kind::kOperator, .name = std::move(*name)};
    }
  }
  if (!options.all_frames && is_plumbing(frame)) return std::nullopt;
  Frame shown = frame;
  if (frame.name.empty()) shown.name = "??";
  if (!options.all_frames)
    shown.name = frameworks::without_template_arguments(shown.name);
  return shown;
}

void note(const Frame& frame, Traits& traits) {
  const bool truncated = frame.is_marker(capture::kTruncated);
  traits.unrooted |=
      frame.is_marker(capture::kUnwindFailed) || (truncated && !traits.native);
  traits.truncated |= truncated;
  traits.unsettled |= frame.is_marker(capture::kUnsettled);
  traits.gap |= frame.is_marker(capture::kGap);
  traits.native_missing |= frame.is_marker(capture::kNoNativeStack);
  traits.inferred |= frame.is_marker(capture::kInferred);
  traits.launch_not_seen |= frame.is_marker(capture::kLaunchNotSeen);
  traits.native |= frame.kind == Frame::Kind::kNative;
}

std::vector<ShownStack> tidy_all(const StackTree& recorded,
                                 const ViewOptions& options, StackTree& shown) {
  std::vector<std::optional<FrameId>> frames;
  for (FrameId id = 0; id < recorded.frame_count(); ++id) {
    const auto frame = tidy(recorded.frame(id), options);
    frames.push_back(frame ? std::optional(shown.intern(*frame))
                           : std::nullopt);
  }

  std::vector<ShownStack> stacks(recorded.size());
  for (StackId id = 1; id < recorded.size(); ++id) {
    ShownStack& stack = stacks[id] = stacks[recorded.caller(id)];
    note(recorded.top(id), stack.traits);
    const std::optional<FrameId> frame = frames[recorded.top_id(id)];
    if (!frame) continue;
    if (shown.frame(*frame).kind == Frame::Kind::kOperator) {
      // A redispatch counts only where a tail call has removed the entry
      // itself.
      if (stack.innermost_operator == frame &&
          frameworks::is_redispatch(recorded.top(id).name)) {
        continue;
      }
      stack.innermost_operator = frame;
    }
    stack.stack = shown.push(stack.stack, *frame);
  }
  return stacks;
}

void count(const Traits& traits, std::uint64_t samples, Quality& quality) {
  quality.samples += samples;
  if (traits.unsettled) quality.unsettled += samples;
  if (traits.truncated) quality.truncated += samples;
  if (traits.native) quality.native += samples;
  if (traits.native && !traits.unrooted) quality.native_rooted += samples;
  if (traits.gap) quality.native_gaps += samples;
  if (traits.native_missing) quality.native_missing += samples;
}

void count(const Traits& traits, Source source, std::uint64_t events,
           Quality& quality) {
  (source == Source::kGpu ? quality.gpu_events : quality.host_events) += events;
  if (source != Source::kGpu) return;
  if (traits.inferred) quality.inferred += events;
  if (traits.launch_not_seen) quality.launch_not_seen += events;
}

bool counts_towards(Metric metric, const State& state) {
  if (source_of(metric) || is_of_memory(metric)) return false;
  if (metric == Metric::kCpu) return state.activity == Activity::kRunning;
  return metric != Metric::kGil || state.holds_gil;
}

bool matches(const std::string& pattern, const Thread& thread,
             const Process& process) {
  return pattern == thread.name || pattern == std::to_string(thread.tid) ||
         (pattern == "main" && thread.tid == process.pid) ||
         ::fnmatch(pattern.c_str(), thread.name.c_str(), 0) == 0;
}

}  // namespace

View::View(const Profile& profile, const ViewOptions& options)
    : profile_(profile), options_(options) {
  if (options.range.from > profile.duration && profile.duration > 0) {
    throw Error(
        ErrorCode::kFailed,
        fmt::format(
            "--from is past the end of the capture, which lasts {:.1f} s",
            to_seconds(profile.duration)),
        "times count from the start of the capture");
  }
  const std::vector<bool> selected = select_threads();
  const std::vector<ShownStack> shown =
      tidy_all(profile.stacks, options, stacks_);
  no_python_ = stacks_.push(
      kEmptyStack,
      stacks_.intern({.name = std::string(capture::kNoPythonFrames)}));
  for (const ShownStack& stack : shown) shown_stacks_.push_back(stack.stack);

  for (const Cell& cell : profile.cells) {
    if (!selected[cell.thread]) continue;
    count(shown[cell.stack].traits, cell.samples, quality_);
    const State& state = profile.states[cell.state];
    if (!counts_towards(options.metric, state)) continue;

    samples_.push_back(
        {&profile.threads[cell.thread], &state, sample_stack(cell.stack),
         options.metric == Metric::kSamples ? cell.samples : cell.time_ns});
  }
  for (const EventCell& cell : profile.events) {
    if (!selected[cell.thread]) continue;
    const Source source = profile.event_types[cell.type].source;
    count(shown[cell.stack].traits, source, cell.count, quality_);
    if (source != source_of(options.metric)) continue;

    samples_.push_back({&profile.threads[cell.thread], nullptr,
                        sample_stack(cell.stack), cell.time_ns, &cell});
  }
  for (const Task& task : profile.tasks) {
    tasks_.push_back({task.process, task.name, shown[task.stack].stack});
  }
  choose_pool();
  if (is_of_memory(options.metric)) add_memory(selected);
}

void View::choose_pool() {
  const std::vector<const MemoryPool*> present = pools();
  for (const std::string_view name :
       {capture::kCudaPool, capture::kDriverPool, capture::kCpuPool}) {
    if (options_.pool.empty() &&
        std::ranges::count(present, name, &MemoryPool::name) > 0) {
      options_.pool = name;
    }
  }
}

void View::add_memory(const std::vector<bool>& selected) {
  const auto field = options_.metric == Metric::kAlloc  ? &MemorySite::allocated
                     : options_.metric == Metric::kLive ? &MemorySite::live
                                                        : &MemorySite::at_peak;
  for (const MemoryPool* pool : pools()) {
    if (pool->name != options_.pool) continue;
    for (const MemorySite& site : pool->sites) {
      if (site.*field == 0 || !selected[site.thread]) continue;

      samples_.push_back({&profile_.threads[site.thread], nullptr,
                          sample_stack(site.stack), site.*field});
    }
  }
}

std::vector<const MemoryPool*> View::pools() const {
  std::vector<const MemoryPool*> selected;
  for (const MemoryPool& pool : profile_.pools) {
    if (is_selected(profile_.processes[pool.process])) {
      selected.push_back(&pool);
    }
  }
  return selected;
}

bool View::is_selected(const Process& process) const {
  return (options_.ranks.empty() ||
          std::ranges::count(options_.ranks, process.rank) > 0) &&
         (options_.pids.empty() ||
          std::ranges::count(options_.pids, process.pid) > 0);
}

std::vector<const Gpu*> View::gpus() const {
  std::vector<const Gpu*> selected;
  for (const Gpu& gpu : profile_.gpus) {
    if (is_selected(profile_.processes[gpu.process])) selected.push_back(&gpu);
  }
  return selected;
}

std::vector<bool> View::select_threads() const {
  constexpr std::size_t kNamesListed = 12;
  std::vector<bool> selected;
  std::set<std::string> names;
  std::set<int> ranks;
  bool any_in_rank = false;
  for (const Thread& thread : profile_.threads) {
    const Process& process = process_of(thread);
    const bool in_rank = is_selected(process);
    const bool named =
        options_.threads.empty() ||
        std::ranges::any_of(options_.threads, [&](const std::string& pattern) {
          return matches(pattern, thread, process);
        });
    selected.push_back(in_rank && named);
    any_in_rank = any_in_rank || in_rank;
    if (in_rank && names.size() < kNamesListed) names.insert(thread.name);
    if (process.rank) ranks.insert(*process.rank);
  }

  if (selected.empty() ||
      std::find(selected.begin(), selected.end(), true) != selected.end()) {
    return selected;
  }
  if (!any_in_rank && !options_.pids.empty()) {
    throw Error(ErrorCode::kFailed,
                fmt::format("no process in view has pid {}",
                            fmt::join(options_.pids, " or ")),
                "`gpuprof report --by thread` shows the pids");
  }
  if (!any_in_rank) {
    throw Error(ErrorCode::kFailed,
                fmt::format("no process has rank {}",
                            fmt::join(options_.ranks, " or ")),
                ranks.empty()
                    ? "this capture has no ranks; leave out --rank"
                    : fmt::format("its ranks are {}", fmt::join(ranks, ", ")));
  }
  throw Error(
      ErrorCode::kFailed,
      fmt::format("no thread matches {}", fmt::join(options_.threads, " or ")),
      fmt::format("give a thread id, 'main', or a name or pattern; among the "
                  "names are {}",
                  fmt::join(names, ", ")));
}

std::string label(const Frame& frame, bool with_line) {
  if (frame.kind == Frame::Kind::kNative) {
    return fmt::format(
        "{} ({})", frame.name,
        frame.library.empty() ? "generated code" : base_name(frame.library));
  }
  if (frame.kind != Frame::Kind::kPython) return frame.name;
  return with_line
             ? fmt::format("{} ({}:{})", frame.name, frame.file, frame.line)
             : fmt::format("{} ({})", frame.name, frame.file);
}

std::optional<Source> source_of(Metric metric) {
  if (metric == Metric::kGpu) return Source::kGpu;
  if (metric == Metric::kApi) return Source::kCall;
  if (metric == Metric::kNvtx) return Source::kRange;
  return std::nullopt;
}

std::string_view name_of(Metric metric) {
  constexpr std::array kNames = {"samples", "wall", "cpu",   "gil",  "gpu",
                                 "api",     "nvtx", "alloc", "live", "peak"};
  return kNames[static_cast<std::size_t>(metric)];
}

std::string_view name_of(Activity activity) {
  constexpr std::array kNames = {"running", "blocked", "gil_wait", "stopped",
                                 "unknown"};
  return kNames[static_cast<std::size_t>(activity)];
}

}  // namespace gpuprof::analysis
