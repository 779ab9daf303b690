// Flags that select what of a profile is shown.
#pragma once

#include <string>
#include <vector>

#include "cli/commands/parser/parser.h"
#include "lib/analysis/query/view.h"

namespace gpuprof::cli {

// --pool, --metric and py-spy's names for metrics. `was_given`, if there is
// one, is set when a flag names the metric.
void declare_metric(FlagSet& set, analysis::ViewOptions& view,
                    bool* was_given = nullptr);
void declare_own(FlagSet& set, analysis::ViewOptions& view);
void declare_modules(FlagSet& set, analysis::ViewOptions& view);
// --thread, --rank, --own and --all-frames.
void declare_filters(FlagSet& set, analysis::ViewOptions& view);
void declare_step_function(FlagSet& set, analysis::ViewOptions& view);

// For a command that reads files: which ones, and all of the above.
struct InputFlags {
  std::vector<std::string> files;
  analysis::ViewOptions view;
  bool metric_given = false;

  void declare(FlagSet& set, const std::string& files_help =
                                 "Captures, or PyTorch's traces or memory "
                                 "snapshots; several are added up");

  // `view`, but a memory snapshot has no time, and so is shown by its bytes.
  analysis::ViewOptions view_of(const profile::Profile& profile) const;
};

}  // namespace gpuprof::cli
