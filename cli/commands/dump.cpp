#include <sstream>

#include "cli/commands/commands.h"
#include "cli/live/client.h"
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
    Client({arguments.socket, arguments.no_daemon})
        .dump(request,
              [&](const v1::CaptureEvent& event) { bytes << event.data(); });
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
