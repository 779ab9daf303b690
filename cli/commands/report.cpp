#include "cli/commands/commands.h"
#include "cli/import/open.h"
#include "cli/print/json.h"
#include "cli/print/text_report.h"
#include "cli/print/words.h"

namespace gpuprof::cli {

int report_command(const Arguments& arguments) {
  constexpr std::size_t kTextRows = 30;
  const analysis::Profile profile =
      open_files(arguments.files, {arguments.view.range});
  print_warnings(profile.notices);
  const analysis::View view(profile, arguments.view);
  warn_if_no_events(view);

  Output output;
  if (arguments.json) {
    print_report_json(
        view, arguments.grouping.value_or(analysis::Grouping::kFunction),
        arguments.limit.value_or(0), output);
  } else if (arguments.grouping) {
    print_table(view, *arguments.grouping, arguments.limit.value_or(kTextRows),
                output);
  } else {
    print_summary(view, output);
  }
  output.flush();
  return kDone;
}

}  // namespace gpuprof::cli
