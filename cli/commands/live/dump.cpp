#include <sstream>

#include "cli/client/signal_watcher.h"
#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/sampling.h"
#include "cli/commands/flags/selection.h"
#include "cli/commands/flags/targets.h"
#include "cli/fleet/capture_collector.h"
#include "lib/report/json/json.h"
#include "lib/report/text/stack_dump.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct DumpFlags {
  TargetFlags targets;
  StackFlags stacks;
  bool no_source = false;
  analysis::ViewOptions view;
  bool json = false;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    targets.declare(set);
    stacks.declare(set);
    set.ignored_flag(
        "--inject",
        "Not needed: a dump reads PyTorch's flight recorder from outside");
    declare_no_source(set, no_source);
    declare_filters(set, view);
    declare_json(set, json);
    connection.declare_fleet(set, &targets.job_ids);
  }
};

int dump_main(const DumpFlags& flags) {
  v1::DumpRequest request;
  *request.mutable_targets() =
      flags.targets.to_proto(flags.stacks.no_subprocesses);
  request.set_no_native(!flags.stacks.native);
  request.set_no_source(flags.no_source);
  std::stringstream bytes;
  {
    const SignalWatcher signals;
    Daemons daemons = flags.connection.connect();
    CaptureCollector(daemons, {[&](std::string_view piece) { bytes << piece; }})
        .dump(request);
  }

  const profile::Profile profile =
      profile::load_profile(bytes, "the dump", flags.view.loading());
  const bool partial = report::print_warnings(profile.notices);
  if (profile.processes.empty()) return kFailed;
  const analysis::View view(profile, flags.view);
  report::Output output;
  (flags.json ? report::print_dump_json : report::print_dump)(view, output);
  output.flush();
  return partial ? kPartial : kDone;
}

}  // namespace

Command dump_command() {
  return {{.name = "dump",
           .summary = "Print every thread's stack, now",
           .examples = {"gpuprof dump --pid 4242"}},
          dump_main};
}

}  // namespace gpuprof::cli
