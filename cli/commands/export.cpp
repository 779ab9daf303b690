

#include "cli/commands/commands.h"
#include "lib/profile/open.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {

int export_command(const Arguments& arguments) {
  const Format* format =
      choose_format(arguments.exporting.format, arguments.output);
  if (format == nullptr) {
    throw Error(
        ErrorCode::kUsage, "no format was given",
        "pass --format, or -o with an extension such as .svg, .json or .pprof");
  }
  const profile::Profile profile = profile::open_files(
      arguments.files, {arguments.view.range, format->needs_memory_events,
                        format->needs_timeline});
  report::print_warnings(profile.notices);
  const analysis::View view(profile, arguments.view);
  report::warn_if_no_events(view);
  export_to(arguments.output, *format, view, arguments.exporting,
            arguments.files);
  return kDone;
}

}  // namespace gpuprof::cli
