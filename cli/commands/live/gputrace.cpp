// `dyno gputrace`'s flags, file names and exit statuses, over our own capture.
#include <fmt/format.h>

#include <filesystem>
#include <sstream>

#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/targets.h"
#include "cli/commands/flags/values.h"
#include "cli/commands/live/recording.h"
#include "lib/profile/family.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct GputraceFlags {
  std::string log_file;
  std::string hostname = "localhost";
  std::string job_id = "0";
  std::vector<int> pids;
  std::uint32_t roundup = 1;
  std::uint32_t process_limit = 3;
  bool fail_on_no_process = false;
  RecordingFlags recording;  // From flags that are ours by another name.
  ConnectionFlags connection;

  void declare(FlagSet& set);
  void declare_schedule(FlagSet& set);
};

void GputraceFlags::declare(FlagSet& set) {
  set.option("--log-file", "x.json becomes x_PID.json for each process",
             log_file)
      .required();
  set.option("--hostname",
             "Where gpuprofd runs (default: localhost, without TCP)", hostname);
  set.option("--job-id", "The job; 0, the default, is processes without one",
             job_id);
  set.option("--pids", "PIDS",
             "Only these and their descendants; 0, the default, is all",
             [this](const std::string& text) {
               pids = text == "0" ? std::vector<int>()
                                  : parse_pids("--pids", text);
             });
  declare_schedule(set);
  set.option("--process-limit", "N", "At most this many processes (default: 3)",
             [this](const std::string& text) {
               process_limit = parse_count("--process-limit", text);
             });
  set.flag("--profile-memory", "Also write memory_snapshot_PID.pickle",
           recording.memory);
  set.ignored_flag("--with-stacks", "Stacks are always there");
  set.flag("--record-shapes", "Write each operator's call, with its inputs",
           recording.shapes);
  set.flag("--with-flops", "The same; it has their FLOPs too",
           recording.shapes);
  set.flag("--with-modules", "Write the names of modules too",
           recording.view.modules);
  set.flag("--fail-on-no-process", "Exit with 1 if nothing matches",
           fail_on_no_process);
  declare_inject(set, recording.sampling.inject);
  declare_no_source(set, recording.sampling.no_source);
  connection.declare_local(set);
  connection.declare_tcp(set);
}

void GputraceFlags::declare_schedule(FlagSet& set) {
  ScheduleFlags& schedule = recording.schedule;
  set.option("--duration-ms", "N", "How long (default: 500)",
             [&schedule](const std::string& text) {
               schedule.duration =
                   kMillisecond * static_cast<Nanos>(parse_number(
                                      "--duration-ms", text, "", {1, 1e9}));
             });
  set.option("--iterations", "N", "If positive, this many steps instead",
             [&schedule](const std::string& text) {
               schedule.iterations = static_cast<std::uint32_t>(std::max(
                   0.0, parse_number("--iterations", text, "", {-1, 1e6})));
             });
  set.option("--profile-start-time", "MS", "When to start, since 1970",
             [&schedule](const std::string& text) {
               if (text != "0") {
                 schedule.start_at = parse_time("--profile-start-time", text);
               }
             });
  set.option("--profile-start-iteration-roundup", "Ignored, with a warning",
             roundup);
}

constexpr int kDynologPort = 1778;

void warn(const std::string& text, const std::string& fix = {}) {
  report::print_warnings({{text, fix}});
}

// Gives the flags dyno's meaning, and warns of those that cannot have it.
GputraceFlags translated(GputraceFlags flags) {
  ScheduleFlags& schedule = flags.recording.schedule;
  if (flags.roundup > 1) {
    warn(
        "--profile-start-iteration-roundup is ignored: a step's number cannot "
        "be seen from outside",
        "the capture begins with the next step");
  }
  if (flags.connection.fleet.port == kDynologPort) {
    warn(fmt::format("port {} is dynolog's, so gpuprofd is sought on {}",
                     kDynologPort, kDefaultPort));
    flags.connection.fleet.port = kDefaultPort;
  }
  if (flags.hostname != "localhost") {
    flags.connection.fleet.hosts = parse_hosts(flags.hostname);
    warn(fmt::format("the files are written on this host, not on {}",
                     flags.hostname),
         "gpuprofd never writes to a path that a client names");
  }
  if (schedule.iterations > 0) {
    if (schedule.start_at) {
      warn("--profile-start-time is ignored with --iterations");
    }
    schedule.start_at.reset();
    schedule.duration.reset();
  } else {
    schedule.duration = schedule.duration.value_or(500 * kMillisecond);
  }
  if (schedule.start_at && *schedule.start_at < now(CLOCK_REALTIME)) {
    warn("--profile-start-time has passed, so the capture begins at once");
    schedule.start_at.reset();
  }
  flags.recording.output.path =
      fmt::format("{}.{}.gpuprof", flags.log_file, ::getpid());
  return flags;
}

v1::Targets targets_in_job(const std::string& job_id,
                           const std::vector<int>& pids, bool no_subprocesses) {
  return TargetFlags{.pids = pids, .job_ids = {job_id}}.to_proto(
      no_subprocesses);
}

// Like dyno, this matches only processes that run PyTorch or CUDA.
std::vector<int> find_processes(const GputraceFlags& flags) {
  v1::DumpRequest request;
  *request.mutable_targets() =
      targets_in_job(flags.job_id, flags.pids, /*no_subprocesses=*/false);
  request.set_no_native(true);
  request.set_no_source(true);
  std::stringstream bytes;
  Daemons daemons = flags.connection.connect();
  try {
    CaptureCollector(daemons, {[&](std::string_view piece) { bytes << piece; }})
        .dump(request);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound &&
        !daemons.all().front().has_no_target) {
      throw;
    }
    warn(error.cause(), error.fix());
    return {};
  }
  std::vector<int> pids;
  for (const profile::Process& process :
       profile::load_profile(bytes, "the dump").processes) {
    if ((process.pytorch || process.cuda) && !is_helper(process)) {
      pids.push_back(process.pid);
    }
  }
  std::ranges::sort(pids);
  return pids;
}

std::string trace_name(std::string path, int pid) {
  for (const std::string_view extension :
       {".pt.trace.json.gz", ".pt.trace.json", ".json.gz", ".json"}) {
    if (path.ends_with(extension)) {
      return path.insert(path.size() - extension.size(),
                         fmt::format("_{}", pid));
    }
  }
  return fmt::format("{}_{}.json", path, pid);
}

void write_files(const GputraceFlags& flags, const profile::Profile& profile,
                 report::Output& output) {
  output.write("Trace output files were written to:\n");
  for (const profile::Process& process : profile.processes) {
    analysis::ViewOptions options = flags.recording.view;
    options.pids = {process.pid};
    const analysis::View view(profile, options);
    const std::string& base = flags.log_file;
    output.print("    {}\n", export_to(trace_name(base, process.pid),
                                       *choose_format("chrome", ""), view, {})
                                 .front());
    if (!flags.recording.memory || view.pools().empty()) continue;
    const std::string pickle = std::filesystem::path(base).replace_filename(
        fmt::format("memory_snapshot_{}.pickle", process.pid));
    output.print(
        "    {}\n",
        export_to(pickle, *choose_format("memory-snapshot", ""), view, {})
            .front());
  }
}

int gputrace_main(const GputraceFlags& given) {
  const GputraceFlags flags = translated(given);
  // Before gRPC starts its threads.
  SignalWatcher signals;
  Recording recording(flags.recording, "gputrace");
  const std::vector<int> pids = find_processes(flags);
  report::Output output;
  if (pids.empty()) {
    output.write(
        "No processes were matched, please check --job-id or --pids flags\n");
    output.flush();
    return flags.fail_on_no_process ? kFailed : kDone;
  }
  output.print("Matched {} processes\n", pids.size());
  output.flush();

  v1::Targets targets =
      targets_in_job(flags.job_id, pids, /*no_subprocesses=*/true);
  targets.set_limit(flags.process_limit);
  recording.record(flags.connection, targets,
                   flags.recording.schedule.duration.value_or(0), signals,
                   {.show_progress = true});
  const int status =
      recording.conclude({.instead_of_summary =
                              [&](const profile::Profile& profile) {
                                write_files(flags, profile, output);
                              },
                          .needs_memory_events = flags.recording.memory});
  output.flush();
  return status;
}

}  // namespace

Command gputrace_command() {
  return {
      {.name = "gputrace",
       .summary = "Capture, with the flags and file names of `dyno gputrace`",
       .examples = {"gpuprof gputrace --job-id 1234 --log-file /tmp/trace.json "
                    "--inject"},
       // dyno takes --hostname and --port before its command.
       .allows_flags_before_name = true},
      gputrace_main};
}

}  // namespace gpuprof::cli
