#include "cli/commands/recording.h"
#include "cli/print/words.h"

namespace gpuprof::cli {

v1::Targets targets_of(const Arguments& arguments) {
  if (arguments.all != arguments.pids.empty()) {
    throw Error(
        ErrorCode::kUsage,
        arguments.all ? "--pid and --all exclude each other"
                      : "no target was given",
        "pass either --pid PID or --all; `gpuprof ps` lists Python processes");
  }
  v1::Targets targets;
  targets.mutable_pids()->Add(arguments.pids.begin(), arguments.pids.end());
  targets.set_all(arguments.all);
  targets.set_no_subprocesses(arguments.no_subprocesses);
  return targets;
}

int capture_command(const Arguments& arguments) {
  constexpr Nanos kDefaultDuration = 5 * kSecond;
  if (!arguments.command.empty()) {
    // As in `py-spy record -- python train.py`.
    if (arguments.pids.empty() && !arguments.all) return run_command(arguments);
    throw Error(
        ErrorCode::kUsage,
        fmt::format("unexpected argument '{}'", arguments.command.front()),
        "separate pids with commas, and name the output with -o");
  }
  const v1::Targets targets = targets_of(arguments);
  const std::string subject =
      arguments.all ? "all" : std::to_string(arguments.pids.front());
  const Nanos duration = arguments.duration.value_or(
      arguments.iterations > 0 ? 0 : kDefaultDuration);
  int status = kDone;
  for (std::uint32_t turn = 1; turn <= arguments.repeat; ++turn) {
    Recording recording(arguments, subject, turn);
    try {
      SignalWatcher signals;
      recording.record(targets, duration, signals, {.show_progress = true});
    } catch (const Error& error) {
      if (turn == 1) throw;
      print_error({error.code(),
                   fmt::format("the schedule ends after {} of {} captures: {}",
                               turn - 1, arguments.repeat, error.cause()),
                   error.fix()});
      return kPartial;
    }
    const int result = recording.conclude();
    if (result != kDone) status = result;
    if (result == kFailed || recording.was_interrupted()) break;
  }
  return status;
}

}  // namespace gpuprof::cli
