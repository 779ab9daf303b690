#include <map>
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
  bool locals = false;
  bool no_source = false;
  report::DumpOptions text;
  analysis::ViewOptions view;
  bool json = false;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    targets.declare(set);
    stacks.declare(set);
    set.flag("-l,--locals",
             "Show each frame's variables, which can hold secrets", locals);
    set.flag("--full-filenames", "Print whole paths", text.full_paths);
    set.ignored_flag(
        "--inject",
        "Not needed: a dump reads PyTorch's flight recorder from outside");
    declare_no_source(set, no_source);
    declare_filters(set, view);
    declare_json(set, json);
    connection.declare_fleet(set, &targets.job_ids);
  }
};

// A daemon that predates the request's field ignores it.
void note_hosts_without_locals(profile::Profile& profile) {
  std::map<std::string, bool> has_locals;
  for (const profile::Thread& thread : profile.threads) {
    has_locals[profile.processes[thread.process].host] |=
        profile.locals_of(thread) != nullptr;
  }
  for (const auto& [host, has_any] : has_locals) {
    if (has_any) continue;
    profile.notices.push_back(
        {"no variables came from " + host,
         "upgrade gpuprofd there, or run gpuprof there with --no-daemon"});
  }
}

int dump_main(const DumpFlags& flags) {
  v1::DumpRequest request;
  *request.mutable_targets() =
      flags.targets.to_proto(flags.stacks.no_subprocesses);
  request.set_no_native(!flags.stacks.native);
  request.set_no_source(flags.no_source);
  request.set_locals(flags.locals);
  std::stringstream bytes;
  {
    const SignalWatcher signals;
    Daemons daemons = flags.connection.connect();
    CaptureCollector(daemons, {[&](std::string_view piece) { bytes << piece; }})
        .dump(request);
  }

  profile::Profile profile =
      profile::load_profile(bytes, "the dump", flags.view.loading());
  if (flags.locals) note_hosts_without_locals(profile);
  const bool partial = report::print_warnings(profile.notices);
  if (profile.processes.empty()) return kFailed;
  const analysis::View view(profile, flags.view);
  report::Output output;
  if (flags.json) {
    report::print_dump_json(view, output);
  } else {
    report::print_dump(view, flags.text, output);
  }
  output.flush();
  return partial ? kPartial : kDone;
}

}  // namespace

Command dump_command() {
  return {{.name = "dump",
           .summary = "Print every thread's stack, now",
           .examples = {"gpuprof dump --pid 4242",
                        "gpuprof dump --pid 4242 --locals"}},
          dump_main};
}

}  // namespace gpuprof::cli
