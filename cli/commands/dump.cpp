#include <sstream>

#include "cli/commands/targets.h"
#include "cli/fleet/gathering.h"
#include "cli/live/signal_watcher.h"
#include "cli/print/json.h"
#include "cli/print/stack_dump.h"
#include "cli/print/words.h"

namespace gpuprof::cli {

int dump_command(const Arguments& arguments) {
  v1::DumpRequest request;
  *request.mutable_targets() = targets_of(arguments);
  request.set_no_native(!arguments.native);
  std::stringstream bytes;
  {
    const SignalWatcher signals;
    Daemons daemons = daemons_of(arguments);
    Gathering(daemons, {[&](std::string_view piece) { bytes << piece; }})
        .dump(request);
  }

  const analysis::Profile profile = analysis::load_profile(bytes, "the dump");
  const bool partial = print_warnings(profile.notices);
  if (profile.processes.empty()) return kFailed;
  const analysis::View view(profile, arguments.view);
  Output output;
  (arguments.json ? print_dump_json : print_dump)(view, output);
  output.flush();
  return partial ? kPartial : kDone;
}

}  // namespace gpuprof::cli
