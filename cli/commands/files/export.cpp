#include "cli/commands/commands.h"
#include "cli/commands/files/formats.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/selection.h"
#include "lib/profile/open.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct ExportCommandFlags {
  InputFlags input;
  ExportFlags output;

  void declare(FlagSet& set) {
    input.declare(set);
    output.declare(set, "Where to write (default: the standard output)");
  }
};

int export_main(const ExportCommandFlags& flags) {
  const Format* format =
      choose_format(flags.output.options.format, flags.output.path);
  if (format == nullptr) {
    throw Error(
        ErrorCode::kUsage, "no format was given",
        "pass --format, or -o with an extension such as .svg, .json or .pprof");
  }
  const profile::Profile profile = profile::open_files(
      flags.input.files, flags.input.view.loading(format->needs_memory_events,
                                                  format->needs_timeline));
  report::print_warnings(profile.notices);
  const analysis::View view(profile, flags.input.view_of(profile));
  report::warn_if_no_events(view);
  export_to(flags.output.path, *format, view, flags.output.options,
            flags.input.files);
  return kDone;
}

}  // namespace

Command export_command() {
  return {{.name = "export",
           .summary = "Convert captures for other tools",
           .examples = {"gpuprof export slow.gpuprof -f folded -o slow.txt"}},
          export_main};
}

}  // namespace gpuprof::cli
