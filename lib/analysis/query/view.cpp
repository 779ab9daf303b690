#include "lib/analysis/query/view.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/capture/pools.h"
#include "lib/frameworks/cython/cython_names.h"
#include "lib/frameworks/native_names.h"

namespace gpuprof::analysis {
namespace {

// What a recorded frame or stack has in it that Quality counts, as bits.
using Marks = std::uint8_t;
constexpr Marks kIsUnsettled = 1 << 0;
constexpr Marks kIsTruncated = 1 << 1;
constexpr Marks kHasNative = 1 << 2;
constexpr Marks kLacksNativeRoot = 1 << 3;
constexpr Marks kHasGap = 1 << 4;
constexpr Marks kLacksNative = 1 << 5;
constexpr Marks kIsInferred = 1 << 6;
constexpr Marks kLacksLaunch = 1 << 7;

bool is_plumbing(const Frame& frame) {
  return frameworks::is_dispatch_plumbing(frame.name) ||
         frameworks::is_cython_plumbing(frame.name) ||
         (frame.interpreter &&
          (frame.inlined || frameworks::is_interpreter_plumbing(frame.name)));
}

// A root is shown as its model, and a module that is in no model as "[Class]".
Frame with_module_name(Frame module) {
  if (module.name.empty()) module.name = module.model;
  if (module.name.empty()) module.name = "[" + module.qualified_name + "]";
  return module;
}

std::optional<Frame> tidy(const Frame& frame, const ViewOptions& options) {
  // Its inputs would split an operator's row. See shapes.h.
  if (frame.kind == Frame::Kind::kOperator && !frame.qualified_name.empty()) {
    return Frame{.kind = frame.kind, .name = frame.name};
  }
  if (frame.kind == Frame::Kind::kModule) {
    if (!options.modules) return std::nullopt;
    return with_module_name(frame);
  }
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
  if (!options.all_frames) {
    auto cython = frameworks::cython_function(frame.name, frame.library);
    shown.name = cython ? std::move(cython->name)
                        : frameworks::without_template_arguments(shown.name);
  }
  return shown;
}

Marks marks_of(const Frame& frame) {
  if (frame.kind == Frame::Kind::kNative) return kHasNative;
  if (frame.is_marker(capture::kUnsettled)) return kIsUnsettled;
  if (frame.is_marker(capture::kTruncated)) return kIsTruncated;
  if (frame.is_marker(capture::kUnwindFailed)) return kLacksNativeRoot;
  if (frame.is_marker(capture::kGap)) return kHasGap;
  if (frame.is_marker(capture::kNoNativeStack)) return kLacksNative;
  if (frame.is_marker(capture::kInferred)) return kIsInferred;
  return frame.is_marker(capture::kLaunchNotSeen) ? kLacksLaunch : 0;
}

// By stack.
std::vector<Marks> marks_of(const StackTree& recorded) {
  std::vector<Marks> frames(recorded.frame_count());
  for (FrameId id = 0; id < frames.size(); ++id) {
    frames[id] = marks_of(recorded.frame(id));
  }
  std::vector<Marks> stacks(recorded.size());
  for (StackId id = 1; id < stacks.size(); ++id) {
    const Marks outer = stacks[recorded.caller(id)];
    const Marks own = frames[recorded.top_id(id)];
    stacks[id] = outer | own;
    // Before any native frame, the marker says that outer frames are missing.
    if (own == kIsTruncated && (outer & kHasNative) == 0) {
      stacks[id] |= kLacksNativeRoot;
    }
  }
  return stacks;
}

constexpr FrameId kNoFrame = std::numeric_limits<FrameId>::max();

struct ShownFrame {
  FrameId id = kNoFrame;
  bool is_operator = false;
  bool is_redispatch = false;
  bool is_native = false;  // As it was recorded.
  bool is_cython_wrapper = false;
};

ShownFrame show_frame(const Frame& recorded, const ViewOptions& options,
                      StackTree& shown) {
  std::optional<Frame> frame = tidy(recorded, options);
  if (!frame) return {.is_native = recorded.kind == Frame::Kind::kNative};
  const bool is_operator = frame->kind == Frame::Kind::kOperator;
  const auto cython =
      frameworks::cython_function(recorded.name, recorded.library);
  const bool is_unchanged = *frame == recorded;
  return {is_unchanged ? shown.intern_classified(std::move(*frame))
                       : shown.intern(std::move(*frame)),
          is_operator, is_operator && frameworks::is_redispatch(recorded.name),
          recorded.kind == Frame::Kind::kNative, cython && cython->is_wrapper};
}

// For each recorded stack, the one in `shown` that stands for it.
std::vector<StackId> show_stacks(const StackTree& recorded,
                                 const ViewOptions& options, StackTree& shown) {
  std::vector<ShownFrame> frames(recorded.frame_count());
  for (FrameId id = 0; id < frames.size(); ++id) {
    frames[id] = show_frame(recorded.frame(id), options, shown);
  }

  std::vector<StackId> stacks(recorded.size(), kEmptyStack);
  std::vector<FrameId> innermost_operators(recorded.size(), kNoFrame);
  // The agent has named the operators of an event whose native frames follow.
  std::vector<bool> has_named_operators(recorded.size());
  for (StackId id = 1; id < recorded.size(); ++id) {
    const StackId caller = recorded.caller(id);
    const ShownFrame& frame = frames[recorded.top_id(id)];
    has_named_operators[id] =
        frame.is_native
            ? has_named_operators[caller]
            : frame.is_operator && recorded.top(id).traits.landmark !=
                                       frameworks::Landmark::kAutogradNode;
    // A redispatch counts only where a tail call has removed the operator's own
    // entry.
    const bool is_hidden =
        frame.id == kNoFrame ||
        (frame.is_native && frame.is_operator && has_named_operators[id]) ||
        (frame.is_redispatch && innermost_operators[caller] == frame.id);
    // A Cython function's body takes the place of its wrapper.
    const bool replaces_caller =
        !is_hidden && caller != kEmptyStack &&
        frames[recorded.top_id(caller)].is_cython_wrapper &&
        shown.top(stacks[caller]).name == shown.frame(frame.id).name;
    const StackId base =
        replaces_caller ? shown.caller(stacks[caller]) : stacks[caller];
    stacks[id] = is_hidden ? base : shown.push(base, frame.id);
    innermost_operators[id] =
        frame.is_operator ? frame.id : innermost_operators[caller];
  }
  return stacks;
}

void count_samples(Marks marks, std::uint64_t samples, Quality& quality) {
  const auto has = [marks](Marks mark) { return (marks & mark) != 0; };
  quality.samples += samples;
  if (has(kIsUnsettled)) quality.unsettled += samples;
  if (has(kIsTruncated)) quality.truncated += samples;
  if (has(kHasNative)) quality.native += samples;
  if (has(kHasNative) && !has(kLacksNativeRoot)) {
    quality.native_rooted += samples;
  }
  if (has(kHasGap)) quality.native_gaps += samples;
  if (has(kLacksNative)) quality.native_missing += samples;
}

void count_events(Marks marks, Source source, std::uint64_t events,
                  Quality& quality) {
  (source == Source::kGpu ? quality.gpu_events : quality.host_events) += events;
  if (source != Source::kGpu) return;
  if ((marks & kIsInferred) != 0) quality.inferred += events;
  if ((marks & kLacksLaunch) != 0) quality.launch_not_seen += events;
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
  const std::vector<bool>& selected = selected_threads_ = select_threads();
  shown_stacks_ = show_stacks(profile.stacks, options, stacks_);
  no_python_ = stacks_.push(
      kEmptyStack,
      stacks_.intern({.name = std::string(capture::kNoPythonFrames)}));

  const std::vector<Marks> marks = marks_of(profile.stacks);
  for (const Cell& cell : profile.cells) {
    if (!selected[cell.thread]) continue;
    count_samples(marks[cell.stack], cell.samples, quality_);
    const State& state = profile.states[cell.state];
    if (!counts_towards(options.metric, state)) continue;

    samples_.push_back(
        {&profile.threads[cell.thread], &state, sample_stack(cell.stack),
         options.metric == Metric::kSamples ? cell.samples : cell.time_ns});
  }
  for (const EventCell& cell : profile.events) {
    if (!selected[cell.thread]) continue;
    const Source source = profile.event_types[cell.type].source;
    count_events(marks[cell.stack], source, cell.count, quality_);
    if (source != source_of(options.metric)) continue;

    samples_.push_back({&profile.threads[cell.thread], nullptr,
                        sample_stack(cell.stack), cell.time_ns, &cell});
  }
  for (const Task& task : profile.tasks) {
    tasks_.emplace_back(task).stack = shown_stacks_[task.stack];
  }
  choose_pool();
  if (is_of_memory(options.metric)) add_memory(selected);
}

void View::choose_pool() {
  const std::vector<const MemoryPool*> present = pools();
  for (const std::string_view name : {capture::kCudaPool, capture::kDriverPool,
                                      capture::kCpuPool, capture::kHostPool}) {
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
  if (frame.kind == Frame::Kind::kModule && !frame.qualified_name.empty() &&
      frame.name != frame.qualified_name && !frame.name.ends_with(']')) {
    return fmt::format("{} ({})", frame.name, frame.qualified_name);
  }
  if (frame.kind != Frame::Kind::kPython) return frame.name;
  if (with_line && frame.jit) {
    return fmt::format("{} {} ({})", frame.name, capture::kJit, frame.file);
  }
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
