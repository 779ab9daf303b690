#include "cli/commands/commands.h"
#include "lib/profile/open.h"
#include "lib/report/json/json.h"
#include "lib/report/text/text_report.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {

int report_command(const Arguments& arguments) {
  constexpr std::size_t kTextRows = 30;
  const profile::Profile profile =
      profile::open_files(arguments.files, {arguments.view.range});
  report::print_warnings(profile.notices);
  const analysis::View view(profile, arguments.view);
  report::warn_if_no_events(view);

  report::Output output;
  if (arguments.json) {
    report::print_report_json(
        view, arguments.grouping.value_or(analysis::Grouping::kFunction),
        arguments.limit.value_or(0), output);
  } else if (arguments.grouping) {
    report::print_table(view, *arguments.grouping,
                        arguments.limit.value_or(kTextRows), output);
  } else {
    report::print_summary(view, output);
  }
  output.flush();
  return kDone;
}

}  // namespace gpuprof::cli
