#include "lib/report/text/summary/summary.h"

#include <algorithm>

#include "lib/report/text/diagnosis.h"
#include "lib/report/text/heading.h"
#include "lib/report/text/memory_summary.h"
#include "lib/report/text/stack_dump.h"
#include "lib/report/text/summary/compile_summary.h"
#include "lib/report/text/summary/gpu_summary.h"
#include "lib/report/text/summary/largest.h"
#include "lib/report/text/summary/rank_summary.h"
#include "lib/report/text/summary/step_summary.h"
#include "lib/report/text/summary/thread_summary.h"
#include "lib/report/text/usage_line.h"
#include "lib/report/words/ncu_command.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::Grouping;
using analysis::Metric;
using analysis::View;

// With the line on where the capture was saved, and the prompt, that makes 40.
constexpr std::size_t kSummaryLines = 38;

View view_with_metric(const View& view, Metric metric) {
  analysis::ViewOptions options = view.options();
  options.metric = metric;
  return {view.profile(), options};
}

class Summary {
 public:
  Summary(const View& view, bool verbose)
      : view_(view), verbose_(verbose), diagnosis_(diagnose(view)) {}

  void print(Output& output);

 private:
  std::size_t row_count() const { return verbose_ ? 5 : 3; }
  void add_findings();
  void add_memory();
  void add_time();
  void add_events(const View& events, Importance importance);

  const View& view_;
  bool verbose_;
  analysis::Diagnosis diagnosis_;
  Screen screen_;
};

void Summary::add_findings() {
  // The first finding is worth more than all the rest of the screen.
  constexpr std::size_t kMostLinesOfFindings = 21;
  screen_.add(Importance::kFinding, 1, [&](Output& output) {
    print_findings(view_, diagnosis_, output,
                   verbose_ ? SIZE_MAX : kMostLinesOfFindings);
  });
  screen_.add(Importance::kBreakdown, 4, [&](Output& output) {
    print_withheld(diagnosis_, verbose_ ? 4 : 1, output);
  });
}

void Summary::add_memory() {
  if (view_.pools().empty()) return;
  const bool is_asked_for =
      is_of_memory(view_.options().metric) || is_only_snapshots(view_);
  const Importance importance =
      is_asked_for ? Importance::kBreakdown : Importance::kContext;
  // The pool in view comes last, and its owners with it, so cutting lines would
  // leave those that matter least.
  constexpr std::size_t kLinesWithOwners = 7;
  const bool has_owners = std::ranges::any_of(
      view_.pools(), [](const auto* pool) { return !pool->owned.empty(); });
  screen_.add(has_owners ? Importance::kBreakdown : importance,
              has_owners ? kLinesWithOwners : 2, [&](Output& output) {
                output.write("\n");
                print_pools(view_, verbose_ || is_asked_for, output);
              });
  const bool own_metric = is_of_memory(view_.options().metric);
  for (const auto& [metric, title] : {std::pair(Metric::kAlloc, "allocated"),
                                      {Metric::kPeak, "at peak"},
                                      {Metric::kLive, "live"}}) {
    if (own_metric ? metric != view_.options().metric
                   : metric == Metric::kAlloc) {
      continue;
    }
    const View bytes = view_with_metric(view_, metric);
    const LargestRows rows{title, Grouping::kOwnLine,
                           is_asked_for ? 5 : row_count()};
    screen_.add(importance, 1, [&](Output& output) {
      print_largest(bytes, bytes.samples(), rows, output);
    });
  }
  if (is_asked_for || verbose_) {
    screen_.add(importance, 1, [&](Output& output) {
      print_owning_modules(view_, is_asked_for ? 5 : row_count(), output);
    });
  }
  if (!is_only_snapshots(view_) || view_.profile().memory_events > 0) return;
  screen_.add(importance, 1, [](Output& output) {
    output.write(
        "Blocks have lines only if the job has called "
        "torch.cuda.memory._record_memory_history().\n");
  });
}

void Summary::add_events(const View& events, Importance importance) {
  if (events.samples().empty()) return;
  const bool is_asked_for = &events == &view_;
  const auto add_rows = [&](Importance level, std::string_view title,
                            Grouping grouping) {
    screen_.add(level, 1, [&](Output& output) {
      print_largest(events, events.samples(),
                    {title, grouping, is_asked_for ? 5 : row_count()}, output);
    });
  };
  if (events.options().metric == Metric::kNvtx) {
    return add_rows(importance, "ranges", Grouping::kFunction);
  }
  const bool on_gpu = events.options().metric == Metric::kGpu;
  screen_.add(importance, 2, [&](Output& output) {
    output.print("  Time {}, by the line that asked for it:\n",
                 on_gpu ? "on the GPU" : "in CUDA calls");
    print_largest(events, events.samples(),
                  {"lines", Grouping::kOwnLine, is_asked_for ? 5 : row_count()},
                  output);
  });
  screen_.add(Importance::kDetail, 1, [&](Output& output) {
    print_largest_modules(events, {}, verbose_ || is_asked_for ? 5 : 2, output);
  });
  if (verbose_ || is_asked_for) {
    add_rows(Importance::kDetail, "operators", Grouping::kOperator);
  }
  add_rows(Importance::kDetail, on_gpu ? "kernels" : "calls",
           Grouping::kFunction);
  if (const auto command =
          on_gpu && verbose_ ? ncu_command(events) : std::nullopt) {
    screen_.add(Importance::kDetail, 2, [&](Output& output) {
      output.print("  To look inside the top kernel, in a new run:\n    {}\n",
                   *command);
    });
  }
}

void Summary::add_time() {
  const bool of_events = source_of(view_.options().metric).has_value();
  const bool is_hung =
      !of_events &&
      std::ranges::any_of(diagnosis_.jobs, &analysis::Job::is_hung);
  screen_.add(Importance::kBreakdown, 5, [&](Output& output) {
    if (is_hung) {
      print_standstill(view_, diagnosis_, output);
    } else {
      print_ranks(view_, diagnosis_, output);
    }
  });
  add_steps(view_, diagnosis_, verbose_, screen_);
  add_compiled_code(view_, diagnosis_, verbose_, screen_);
  screen_.add(Importance::kBreakdown, 4, [&](Output& output) {
    if (of_events || !view_.gpus().empty()) output.write("\n");
    print_gpus(view_, diagnosis_.idle, verbose_ ? 8 : 1, output);
  });
  if (of_events) return add_events(view_, Importance::kBreakdown);
  if (!view_.gpus().empty()) {
    add_events(view_with_metric(view_, Metric::kGpu), Importance::kContext);
  }
  if (!is_hung) add_threads(view_, diagnosis_, verbose_, screen_);
}

void Summary::print(Output& output) {
  screen_.add(Importance::kFinding, 1,
              [&](Output& part) { print_heading(view_, part); });
  add_findings();
  if (!source_of(view_.options().metric)) add_memory();
  if (!is_of_memory(view_.options().metric) && !is_only_snapshots(view_)) {
    add_time();
  }
  screen_.add(Importance::kFinding, 5, [&](Output& part) {
    if (is_only_snapshots(view_)) return;
    part.write("\n");
    if (const std::string usage = usage_line(view_); !usage.empty()) {
      part.print("{}\n", usage);
    }
    print_quality(view_, verbose_, part);
    if (!verbose_) {
      part.write(
          "For more, pass --verbose, or see `gpuprof report --by tree` and "
          "`gpuprof view`.\n");
    }
  });
  if (!verbose_) screen_.fit(kSummaryLines);
  screen_.write(output);
}

}  // namespace

void print_summary(const View& view, bool verbose, Output& output) {
  Summary(view, verbose).print(output);
}

}  // namespace gpuprof::report
