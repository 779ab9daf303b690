#include "cli/commands/recording.h"
#include "cli/commands/targets.h"
#include "lib/base/text.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {

namespace {

int detach(const Arguments& arguments, const v1::Targets& targets,
           Nanos duration) {
  if (!arguments.output.empty() || !arguments.exporting.format.empty() ||
      arguments.iterations > 0 || arguments.repeat > 1) {
    throw Error(
        ErrorCode::kUsage,
        "--detach excludes --output, --format, --iterations and --repeat",
        "name the file later, in `gpuprof captures fetch ID -o FILE`");
  }
  v1::CaptureRequest request = capture_request(arguments);
  *request.mutable_targets() = targets;
  request.set_duration_ns(duration);
  request.set_detach(true);
  Daemons daemons = daemons_of(arguments);
  Gathering gathering(daemons, {[](std::string_view /*bytes*/) {}});
  gathering.capture(request, arguments.start_at);
  const int status = report_failures(daemons);
  // The ids alone, so that a script can pass them on.
  report::Output output;
  for (const Daemons::Member& member : daemons.members()) {
    if (!member.failure) {
      output.print("{}\n", printable(gathering.id_of(member)));
    }
  }
  output.flush();
  report::print_note(
      "gpuprofd is capturing; `gpuprof captures fetch ID...` gets the result");
  return status;
}

}  // namespace

int capture_command(const Arguments& arguments) {
  constexpr Nanos kDefaultDuration = 5 * kSecond;
  if (!arguments.command.empty()) {
    // As in `py-spy record -- python train.py`.
    if (arguments.pids.empty() && !arguments.all && arguments.job_ids.empty() &&
        arguments.fleet.hosts.empty() && !arguments.detach) {
      return run_command(arguments);
    }
    throw Error(
        ErrorCode::kUsage,
        fmt::format("unexpected argument '{}'", arguments.command.front()),
        "separate pids with commas, and name the output with -o");
  }
  const v1::Targets targets = targets_of(arguments);

  const Nanos duration = arguments.duration.value_or(
      arguments.iterations > 0 ? 0 : kDefaultDuration);
  if (arguments.detach) return detach(arguments, targets, duration);
  int status = kDone;
  for (std::uint32_t turn = 1; turn <= arguments.repeat; ++turn) {
    Recording recording(arguments, subject_of(targets), turn);
    try {
      SignalWatcher signals;
      recording.record(targets, duration, signals, {.show_progress = true});
    } catch (const Error& error) {
      if (turn == 1) throw;
      report::print_error(
          {error.code(),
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
