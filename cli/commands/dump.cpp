#include <sstream>

#include "cli/client/signal_watcher.h"
#include "cli/commands/targets.h"
#include "cli/fleet/gathering.h"
#include "lib/report/json/json.h"
#include "lib/report/text/stack_dump.h"
#include "lib/report/words/words.h"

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

  const profile::Profile profile = profile::load_profile(bytes, "the dump");
  const bool partial = report::print_warnings(profile.notices);
  if (profile.processes.empty()) return kFailed;
  const analysis::View view(profile, arguments.view);
  report::Output output;
  (arguments.json ? report::print_dump_json : report::print_dump)(view, output);
  output.flush();
  return partial ? kPartial : kDone;
}

}  // namespace gpuprof::cli
