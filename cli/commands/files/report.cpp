#include "cli/commands/commands.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/selection.h"
#include "lib/profile/open.h"
#include "lib/report/json/json.h"
#include "lib/report/text/text_report.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct ReportFlags {
  InputFlags input;
  TableFlags table;

  void declare(FlagSet& set) {
    input.declare(set);
    table.declare(set, input);
  }
};

int report_main(const ReportFlags& flags) {
  const profile::Profile profile =
      profile::open_files(flags.input.files, flags.input.view.loading());
  report::print_warnings(profile.notices);
  const analysis::View view(profile, flags.input.view);
  report::warn_if_no_events(view);

  report::Output output;
  if (flags.table.json) {
    report::print_report_json(
        view, flags.table.grouping.value_or(analysis::Grouping::kFunction),
        flags.table.max_rows(), output);
  } else if (flags.table.grouping) {
    report::print_table(view, *flags.table.grouping, flags.table.max_rows(),
                        output);
  } else {
    report::print_summary(view, output);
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
