#include "cli/client/signal_watcher.h"
#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/sampling.h"
#include "cli/commands/flags/schedule.h"
#include "cli/commands/flags/selection.h"
#include "cli/commands/flags/targets.h"
#include "cli/commands/flags/values.h"
#include "cli/commands/live/run.h"
#include "cli/top/command_log.h"
#include "cli/top/screen.h"
#include "cli/top/show.h"
#include "lib/base/text.h"
#include "lib/report/output.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct TopFlags {
  TargetFlags targets;
  std::vector<std::string> command;
  std::optional<Nanos> duration;
  SamplingFlags sampling;
  Nanos interval = kSecond;
  analysis::ViewOptions view;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    targets.declare(set);
    set.trailing_command(command);
    declare_duration(set, "unlimited", duration);
    sampling.declare(set);
    set.option("--interval", "TIME", "Between updates (default: 1s)",
               [this](const std::string& text) {
                 interval = parse_duration("--interval", text);
               });
    declare_metric(set, view);
    declare_filters(set, view);
    set.ignored_flag("--full-filenames", "Changes nothing here")
        .group(kPySpyGroup);
    connection.declare_local(set);
  }
};

// Shows the capture until it ends or the user quits. `child` may be null.
int show_capture(const TopFlags& flags, const v1::Targets& targets,
                 bool on_screen, SignalWatcher& signals, Child* child) {
  constexpr Nanos kWindow = 5 * kSecond;
  v1::CaptureRequest request = flags.sampling.to_proto();
  *request.mutable_targets() = targets;
  request.set_no_source(true);
  request.set_duration_ns(flags.duration.value_or(0));

  Client client(flags.connection.local);
  top::Feed feed(client, request, std::max(kWindow, flags.interval));
  const SignalWatcher::Scope scope(signals);
  // A second signal ends us at once, unless there is a command to wait for.
  signals.set({.on_quit = [&feed, child](int signal, bool from_terminal) {
    if (child != nullptr) child->forward(signal, from_terminal);
    return feed.stop() || child != nullptr;
  }});
  if (child != nullptr && feed.wait_for_start()) child->release();

  (on_screen ? top::show_on_screen : top::show_as_text)(
      feed, {flags.view, flags.interval});
  feed.finish();
  return feed.a_target_failed() ? kPartial : kDone;
}

int show_command(const TopFlags& flags, bool on_screen) {
  RecordingFlags recording;
  recording.sampling = flags.sampling;
  recording.schedule.duration = flags.duration;
  // The command's output would garble the screen.
  std::optional<top::CommandLog> log;
  if (on_screen) log.emplace(base_name(flags.command.front()));
  Child child(flags.command, agent_variables(recording),
              log ? log->file().duplicate() : os::Fd());
  v1::Targets targets;
  targets.add_pids(child.pid());
  targets.set_starting(true);
  targets.set_no_subprocesses(flags.sampling.stacks.no_subprocesses);

  if (on_screen) top::prepare_terminal();
  SignalWatcher signals;
  int own_status = kFailed;
  try {
    own_status = show_capture(flags, targets, on_screen, signals, &child);
  } catch (const Error& error) {
    if (!child.was_released()) throw;
    report::print_error(error);
  } catch (const report::ClosedPipe&) {
    own_status = kDone;
  }
  // As with `run`, the command goes on to its end.
  signals.set({.on_quit = [&child](int signal, bool from_terminal) {
    child.forward(signal, from_terminal);
    return true;
  }});
  if (!child.was_released()) return own_status;
  if (on_screen && !child.has_exited()) {
    report::print_note(
        fmt::format("Waiting for {} (pid {}) to end; Ctrl-C interrupts it",
                    flags.command.front(), child.pid()));
  }
  const int status = child.wait();
  return status != 0 ? status : own_status;
}

int top_main(const TopFlags& flags) {
  if (is_of_memory(flags.view.metric)) {
    throw Error(ErrorCode::kUsage, "top does not show memory",
                "use `gpuprof capture --memory`, or `gpuprof snapshot`");
  }
  const bool on_screen = top::has_terminal();
  if (flags.command.empty()) {
    const v1::Targets targets =
        flags.targets.to_proto(flags.sampling.stacks.no_subprocesses);
    if (on_screen) top::prepare_terminal();
    SignalWatcher signals;
    return show_capture(flags, targets, on_screen, signals, nullptr);
  }
  if (!flags.targets.empty()) {
    throw Error(ErrorCode::kUsage,
                fmt::format("unexpected argument '{}'", flags.command.front()),
                "give either processes or a command, and separate pids with "
                "commas");
  }
  return show_command(flags, on_screen);
}

}  // namespace

Command top_command() {
  return {{.name = "top",
           .summary = "Watch lines, operators, kernels and threads, live",
           .examples = {"gpuprof top --pid 4242",
                        "gpuprof top -- python train.py"}},
          top_main};
}

}  // namespace gpuprof::cli
