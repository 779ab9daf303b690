#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/past.h"
#include "cli/commands/flags/targets.h"
#include "cli/commands/live/recording.h"
#include "cli/commands/live/run.h"
#include "lib/base/text.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct CaptureFlags {
  TargetFlags targets;
  RecordingFlags recording;
  bool detach = false;
  PastFlags past;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    targets.declare(set);
    recording.declare(set, "5s");
    set.flag("--detach", "Print the capture's id, and leave it to gpuprofd",
             detach);
    past.declare(set);
    connection.declare_fleet(set, &targets.job_ids);
  }
};

int detach(const CaptureFlags& flags, const v1::Targets& targets,
           Nanos duration) {
  const ExportFlags& file = flags.recording.output;
  const ScheduleFlags& schedule = flags.recording.schedule;
  if (!file.path.empty() || !file.options.format.empty() ||
      schedule.iterations > 0 || schedule.repeat > 1) {
    throw Error(
        ErrorCode::kUsage,
        "--detach excludes --output, --format, --iterations and --repeat",
        "name the file later, in `gpuprof captures fetch ID -o FILE`");
  }
  v1::CaptureRequest request = flags.recording.to_proto();
  *request.mutable_targets() = targets;
  request.set_duration_ns(duration);
  request.set_detach(true);
  Daemons daemons = flags.connection.connect();
  CaptureCollector collector(daemons, {[](std::string_view /*bytes*/) {}});
  collector.capture(request, schedule.start_at);
  const int status = report_failures(daemons);
  // The ids alone, so that a script can pass them on.
  report::Output output;
  for (const Daemons::Daemon& daemon : daemons.all()) {
    if (!daemon.failure) {
      output.print("{}\n", printable(collector.id_of(daemon)));
    }
  }
  output.flush();
  report::print_note(
      "gpuprofd is capturing; `gpuprof captures fetch ID...` gets the result");
  return status;
}

int recall(const CaptureFlags& flags, const v1::Targets& targets) {
  v1::RecallRequest request;
  *request.mutable_targets() = targets;
  request.set_since_ago_ns(flags.past.since_ago.value_or(0));
  request.set_until_ago_ns(flags.past.until_ago.value_or(0));
  request.set_no_source(flags.recording.sampling.no_source);
  Recording recording(flags.recording, name_prefix_of(targets));
  {
    const SignalWatcher signals;
    Daemons daemons = flags.connection.connect();
    CaptureCollector(daemons,
                     {[&](std::string_view bytes) { recording.append(bytes); }})
        .recall(request, flags.past.parsed);
  }
  return recording.conclude();
}

int capture_main(const CaptureFlags& flags) {
  constexpr Nanos kDefaultDuration = 5 * kSecond;
  const std::vector<std::string>& command = flags.recording.command;
  if (!command.empty()) {
    // As in `py-spy record -- python train.py`.
    if (flags.targets.empty() && flags.connection.fleet.hosts.empty() &&
        !flags.detach && !flags.past.since_ago) {
      return run_and_record(flags.recording, flags.connection);
    }
    throw Error(ErrorCode::kUsage,
                fmt::format("unexpected argument '{}'", command.front()),
                "separate pids with commas, and name the output with -o");
  }
  const v1::Targets targets =
      flags.targets.to_proto(flags.recording.sampling.stacks.no_subprocesses);
  if (flags.past.since_ago) return recall(flags, targets);

  const ScheduleFlags& schedule = flags.recording.schedule;
  const Nanos duration = schedule.duration.value_or(
      schedule.iterations > 0 ? 0 : kDefaultDuration);
  if (flags.detach) return detach(flags, targets, duration);
  int status = kDone;
  for (std::uint32_t number = 1; number <= schedule.repeat; ++number) {
    Recording recording(flags.recording, name_prefix_of(targets), number);
    try {
      SignalWatcher signals;
      recording.record(flags.connection, targets, duration, signals,
                       {.show_progress = true});
    } catch (const Error& error) {
      if (number == 1) throw;
      report::print_error(
          {error.code(),
           fmt::format("the schedule ends after {} of {} captures: {}",
                       number - 1, schedule.repeat, error.cause()),
           error.fix()});
      return kPartial;
    }
    const int result = recording.conclude();
    if (result != kDone) status = result;
    if (result == kFailed || recording.was_interrupted()) break;
  }
  return status;
}

}  // namespace

Command capture_command() {
  return {{.name = "capture",
           .alias = "record",
           .summary = "Sample running processes",
           .examples = {"gpuprof capture --pid 4242 -d 10s -o slow.gpuprof",
                        "gpuprof capture --pid 4242 --last 10m"}},
          capture_main};
}

}  // namespace gpuprof::cli
