#include "cli/commands/flags/selection.h"

#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

void declare_metric(FlagSet& set, analysis::ViewOptions& view,
                    bool* was_given) {
  const auto set_metric = [&view, was_given](analysis::Metric metric) {
    view.metric = metric;
    if (was_given != nullptr) *was_given = true;
  };
  set.option(
      "--pool", "POOL",
      "Whose bytes count: cuda, driver, cpu or host (default: the first "
      "that there is)",
      [&view](const std::string& text) { view.pool = parse_pool(text); });
  set.option(
      "--metric", "METRIC",
      "wall (the default), cpu, gil, samples, gpu, api, nvtx, alloc, live "
      "or peak",
      [set_metric](const std::string& text) {
        set_metric(parse_metric(text));
      });
  set.flag("-g,--gil", "The same as --metric gil",
           [set_metric] { set_metric(analysis::Metric::kGil); })
      .group(kPySpyGroup);
  set.flag("-i,--idle",
           "Count threads that only wait in tables and flame graphs too",
           view.idle_threads);
}

void declare_own(FlagSet& set, analysis::ViewOptions& view) {
  set.option(
      "--own", "PACKAGE|FOLDER",
      "Your own code, which findings and summaries point at; may be repeated "
      "(default: the entry point's package, and what is not installed)",
      [&view](const std::string& text) {
        if (text.empty()) {
          throw Error(ErrorCode::kUsage, "--own is empty",
                      "name a package or a folder");
        }
        view.own.push_back(text);
      });
}

void declare_modules(FlagSet& set, analysis::ViewOptions& view) {
  set.flag("--modules", "Show the names of PyTorch's modules in stacks",
           view.modules);
}

void declare_filters(FlagSet& set, analysis::ViewOptions& view) {
  set.option(
      "--thread", "THREAD",
      "Only this thread: an id, a name, a pattern, or 'main'; may be repeated",
      [&view](const std::string& text) { view.threads.push_back(text); });
  set.option("--rank", "RANKS", "Only these ranks, such as 0,4-7",
             [&view](const std::string& text) {
               for (const int rank : parse_ranks("--rank", text)) {
                 view.ranks.push_back(rank);
               }
             });
  declare_own(set, view);
  set.flag("--all-frames", "Show CPython's and the dispatcher's own frames too",
           view.all_frames);
}

void declare_step_function(FlagSet& set, analysis::ViewOptions& view) {
  set.option("--step-function", "NAME",
             "Each call of this Python function is a step (default: the "
             "optimizer's step ends one)",
             [&view](const std::string& text) { view.step_function = text; });
}

analysis::ViewOptions InputFlags::view_of(
    const profile::Profile& profile) const {
  analysis::ViewOptions options = view;
  if (!metric_given && view.metric == analysis::Metric::kWall &&
      profile.is_of_snapshot_files()) {
    options.metric = analysis::Metric::kLive;
  }
  return options;
}

void InputFlags::declare(FlagSet& set, const std::string& files_help) {
  set.option("files", files_help, files).type_name("FILE").required();
  set.option("--from", "TIME", "Only from this time into the capture",
             [this](const std::string& text) {
               view.range.from = parse_duration("--from", text);
             });
  set.option("--to", "TIME", "Only up to this time",
             [this](const std::string& text) {
               view.range.to = parse_duration("--to", text);
             });
  set.option("--process", "PID", "Only these processes, separated by commas",
             [this](const std::string& text) {
               for (const int pid : parse_pids("--process", text)) {
                 view.pids.push_back(pid);
               }
             });
  set.flag("--no-native", "Hide native frames and operators",
           [this] { view.native = false; });
  declare_metric(set, view, &metric_given);
  declare_filters(set, view);
  declare_modules(set, view);
  declare_step_function(set, view);
  set.after_parsing([this] {
    if (view.range.from >= view.range.to) {
      throw Error(ErrorCode::kUsage, "--to must be later than --from",
                  "both count from the start of the capture");
    }
  });
}

}  // namespace gpuprof::cli
