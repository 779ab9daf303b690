// A profile as the user asked to see it: filtered, weighed by one metric, and
// with its frames tidied.
#pragma once

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

enum class Metric {
  kSamples,
  kWall,
  kCpu,
  kGil,
  kGpu,
  kApi,
  kNvtx,
  kAlloc,
  kLive,
  kPeak
};

inline bool is_of_memory(Metric metric) { return metric >= Metric::kAlloc; }

// The events that a metric weighs. Empty if it weighs samples.
std::optional<Source> source_of(Metric metric);

struct ViewOptions {
  Metric metric = Metric::kWall;
  std::vector<std::string> threads;  // Names, patterns or ids; any may match.
  std::vector<int> ranks;
  std::vector<int> pids;
  std::string pool;  // Empty: the GPU's, if there is one.
  TimeRange range;
  std::string step_function = {};  // Empty: steps are found from the optimizer.
  bool all_frames = false;
  bool native = true;
  bool modules = false;       // Frames for the calls of torch.nn.Modules.
  bool idle_threads = false;  // In tables of text and in flame graphs too.
  std::vector<std::string> own = {};  // Like `range`, it applies as files load.

  LoadOptions loading(bool memory_events = false, bool timeline = true) const {
    return {range, memory_events, timeline, own};
  }
};

struct Sample {
  const Thread* thread;
  const State* state;  // Null for events.
  StackId stack;
  std::uint64_t value;  // A count, nanoseconds or bytes.
  const EventCell* events = nullptr;
};

// Of the selected threads' samples, whatever the metric.
struct Quality {
  std::uint64_t samples = 0;
  std::uint64_t unsettled = 0;
  std::uint64_t truncated = 0;
  std::uint64_t native = 0;
  std::uint64_t native_rooted = 0;
  std::uint64_t native_gaps = 0;
  std::uint64_t native_missing = 0;
  std::uint64_t gpu_events = 0;
  std::uint64_t host_events = 0;
  std::uint64_t inferred = 0;  // These two are GPU events.
  std::uint64_t launch_not_seen = 0;
};

class View {
 public:
  // Throws Error if a filter matches nothing. `profile` must outlive the view.
  View(const Profile& profile, const ViewOptions& options);

  const Profile& profile() const { return profile_; }
  const ViewOptions& options() const { return options_; }
  const StackTree& stacks() const { return stacks_; }
  const std::vector<Sample>& samples() const { return samples_; }
  const std::vector<Task>& tasks() const { return tasks_; }
  const Quality& quality() const { return quality_; }
  std::vector<const Gpu*> gpus()
      const;  // These two are of the selected processes.
  std::vector<const MemoryPool*> pools() const;
  // Of the pools that a metric of memory weighs.
  const std::string& pool_name() const { return options_.pool; }
  StackId shown_stack(StackId recorded) const {
    return shown_stacks_[recorded];
  }
  const Process& process_of(const Thread& thread) const {
    return profile_.processes[thread.process];
  }

  // In the unit of all outputs: a count, microseconds or bytes.
  std::uint64_t shown(std::uint64_t value) const {
    return options_.metric == Metric::kSamples || is_of_memory(options_.metric)
               ? value
               : (value + kMicrosecond / 2) / kMicrosecond;
  }

  bool is_selected(const Process& process) const;
  bool is_selected(const Thread& thread) const {
    return selected_threads_[&thread - profile_.threads.data()];
  }

 private:
  // Every sample needs a frame to be shown under.
  StackId sample_stack(StackId recorded) const {
    return shown_stacks_[recorded] == kEmptyStack ? no_python_
                                                  : shown_stacks_[recorded];
  }
  void choose_pool();
  void add_memory(const std::vector<bool>& selected);
  std::vector<bool> select_threads() const;

  const Profile& profile_;
  ViewOptions options_;
  std::vector<bool> selected_threads_;
  StackTree stacks_;
  std::vector<StackId> shown_stacks_;
  StackId no_python_ = kEmptyStack;
  std::vector<Sample> samples_;
  std::vector<Task> tasks_;
  Quality quality_;
};

// "name (file:line)", "name (library)", "aten::mm", "blocks.2 (Block)" or
// "[marker]".
std::string label(const Frame& frame, bool with_line = true);

std::string_view name_of(Metric metric);
std::string_view name_of(Activity activity);

}  // namespace gpuprof::analysis
