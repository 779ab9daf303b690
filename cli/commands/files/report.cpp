#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/selection.h"
#include "cli/commands/flags/values.h"
#include "lib/base/error.h"
#include "lib/profile/open.h"
#include "lib/report/json/json.h"
#include "lib/report/text/summary/summary.h"
#include "lib/report/text/text_report.h"
#include "lib/report/words/modules/warning.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct ReportFlags {
  InputFlags input;
  TableFlags table;
  std::optional<bool> by_total;
  std::vector<std::string> modules;
  bool verbose = false;

  void declare(FlagSet& set) {
    input.declare(set);
    table.declare(set, input,
                  "function, line, tree, phase, module, op, kernel, "
                  "collective, stack, thread, "
                  "process or rank");
    set.option("--sort", "ORDER",
               "Sort the table by self (the default) or total",
               [this](const std::string& text) {
                 by_total = parse_is_by_total(text);
               });
    set.option("--module", "PATTERN",
               "Only what is within these modules, such as "
               "'layers.*.self_attn'; may be repeated",
               [this](const std::string& text) {
                 modules.push_back(text);
                 input.view.modules = true;
               });
    declare_verbose(set, verbose);
  }
};

bool has_wildcard(const std::string& pattern) {
  return pattern.find('*') != pattern.npos;
}

int report_main(const ReportFlags& flags) {
  using analysis::Grouping;
  if (flags.table.grouping == Grouping::kCollective && !flags.modules.empty()) {
    throw Error(ErrorCode::kUsage,
                "a table of collectives cannot be cut to modules",
                "leave out --module, or pass --by kernel");
  }
  const profile::Profile profile =
      profile::open_files(flags.input.files, flags.input.view.loading());
  report::print_warnings(profile.notices);
  const analysis::View view(profile, flags.input.view_of(profile));
  report::warn_if_no_events(view);

  report::Output output;
  const analysis::TableOptions table{
      .grouping = flags.table.grouping.value_or(
          flags.modules.empty() ? Grouping::kFunction : Grouping::kModule),
      .by_total = flags.by_total.value_or(false),
      .limit = flags.table.max_rows(),
      // Scripts add up the rows of JSON.
      .with_idle_threads = flags.table.json || view.options().idle_threads,
      .folds_layers = flags.table.folds_layers ||
                      std::ranges::any_of(flags.modules, has_wildcard),
      .modules = flags.modules};
  if (table.grouping == Grouping::kModule) {
    if (const auto notice = report::module_warning(view)) {
      report::print_warnings({*notice});
    }
  }
  if (table.grouping == Grouping::kCollective &&
      profile.distributed.cells.empty()) {
    report::print_warnings(
        {{"this capture has no collectives",
          "they need the agent: capture with --inject, or use `gpuprof run`"}});
  }
  if (flags.table.json) {
    report::print_report_json(view, table, output);
  } else if (flags.table.grouping || flags.by_total || !flags.modules.empty()) {
    report::print_table(view, table, output);
  } else {
    report::print_summary(view, flags.verbose, output);
  }
  output.flush();
  return kDone;
}

}  // namespace

Command report_command() {
  return {{.name = "report",
           .summary = "Summarise captures",
           .examples = {"gpuprof report slow.gpuprof --by line --thread main"}},
          report_main};
}

}  // namespace gpuprof::cli
