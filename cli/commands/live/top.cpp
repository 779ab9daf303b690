#include "cli/client/signal_watcher.h"
#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/sampling.h"
#include "cli/commands/flags/schedule.h"
#include "cli/commands/flags/selection.h"
#include "cli/commands/flags/targets.h"
#include "cli/commands/flags/values.h"
#include "cli/top/screen.h"
#include "cli/top/show.h"

namespace gpuprof::cli {
namespace {

struct TopFlags {
  TargetFlags targets;
  std::optional<Nanos> duration;
  SamplingFlags sampling;
  Nanos interval = kSecond;
  analysis::ViewOptions view;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    targets.declare(set);
    declare_duration(set, "unlimited", duration);
    sampling.declare(set);
    set.option("--interval", "TIME", "Between updates (default: 1s)",
               [this](const std::string& text) {
                 interval = parse_duration("--interval", text);
               });
    declare_metric(set, view);
    declare_filters(set, view);
    connection.declare_local(set);
  }
};

int top_main(const TopFlags& flags) {
  constexpr Nanos kWindow = 5 * kSecond;
  if (is_of_memory(flags.view.metric)) {
    throw Error(ErrorCode::kUsage, "top does not show memory",
                "use `gpuprof capture --memory`, or `gpuprof snapshot`");
  }
  v1::CaptureRequest request = flags.sampling.to_proto();
  *request.mutable_targets() =
      flags.targets.to_proto(flags.sampling.stacks.no_subprocesses);
  request.set_no_source(true);
  request.set_duration_ns(flags.duration.value_or(0));

  const bool on_screen = top::prepare_terminal();
  SignalWatcher signals;
  Client client(flags.connection.local);
  top::Feed feed(client, request, std::max(kWindow, flags.interval));
  const SignalWatcher::Scope scope(signals);
  // A second signal ends us at once.
  signals.set({.on_quit = [&feed](int /*signal*/, bool /*from_terminal*/) {
    return feed.stop();
  }});

  (on_screen ? top::show_on_screen : top::show_as_text)(
      feed, {flags.view, flags.interval});
  feed.finish();
  return feed.a_target_failed() ? kPartial : kDone;
}

}  // namespace

Command top_command() {
  return {{.name = "top",
           .summary = "Watch lines, operators, kernels and threads, live",
           .examples = {"gpuprof top --pid 4242"}},
          top_main};
}

}  // namespace gpuprof::cli
