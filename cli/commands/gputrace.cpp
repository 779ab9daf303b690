// `dyno gputrace`'s flags, file names and exit statuses, over our own capture.
#include <fmt/format.h>

#include <filesystem>
#include <sstream>

#include "cli/commands/recording.h"
#include "cli/commands/targets.h"
#include "lib/profile/family.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

constexpr int kDynologPort = 1778;

void warn(const std::string& text, const std::string& fix = {}) {
  report::print_warnings({{text, fix}});
}

Arguments translated(Arguments arguments) {
  const DynoArguments& dyno = arguments.dyno;
  for (const std::string& flag : dyno.unsupported) {
    warn(flag + " is ignored: it needs PyTorch's own profiler inside the job");
  }
  if (dyno.roundup > 1) {
    warn(
        "--profile-start-iteration-roundup is ignored: a step's number cannot "
        "be seen from outside",
        "the capture begins with the next step");
  }
  if (arguments.fleet.port == kDynologPort) {
    warn(fmt::format("port {} is dynolog's, so gpuprofd is sought on {}",
                     kDynologPort, kDefaultPort));
    arguments.fleet.port = kDefaultPort;
  }
  if (dyno.hostname != "localhost") {
    arguments.fleet.hosts = parse_hosts(dyno.hostname);
    warn(fmt::format("the files are written on this host, not on {}",
                     dyno.hostname),
         "gpuprofd never writes to a path that a client names");
  }
  if (arguments.iterations > 0) {
    if (arguments.start_at) {
      warn("--profile-start-time is ignored with --iterations");
    }
    arguments.start_at.reset();
    arguments.duration.reset();
  } else {
    arguments.duration = arguments.duration.value_or(500 * kMillisecond);
  }
  if (arguments.start_at && *arguments.start_at < now(CLOCK_REALTIME)) {
    warn("--profile-start-time has passed, so the capture begins at once");
    arguments.start_at.reset();
  }
  if (arguments.iterations > 0) arguments.rate_hz = kRateForSteps;
  arguments.job_ids = {dyno.job_id};
  return arguments;
}

// To dyno, only what runs PyTorch is a process.
std::vector<int> find_processes(const Arguments& arguments) {
  v1::DumpRequest request;
  *request.mutable_targets() = targets_of(arguments);
  request.set_no_native(true);
  std::stringstream bytes;
  Daemons daemons = daemons_of(arguments);
  try {
    Gathering(daemons, {[&](std::string_view piece) { bytes << piece; }})
        .dump(request);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound &&
        !daemons.members().front().has_no_part) {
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

void write_files(const Arguments& arguments, const profile::Profile& profile,
                 report::Output& output) {
  output.write("Trace output files were written to:\n");
  for (const profile::Process& process : profile.processes) {
    analysis::ViewOptions options;
    options.pids = {process.pid};
    const analysis::View view(profile, options);
    const std::string& base = arguments.dyno.log_file;
    output.print("    {}\n", export_to(trace_name(base, process.pid),
                                       *choose_format("chrome", ""), view, {})
                                 .front());
    if (!arguments.memory || view.pools().empty()) continue;
    const std::string pickle = std::filesystem::path(base).replace_filename(
        fmt::format("memory_snapshot_{}.pickle", process.pid));
    output.print(
        "    {}\n",
        export_to(pickle, *choose_format("memory-snapshot", ""), view, {})
            .front());
  }
}

}  // namespace

int gputrace_command(const Arguments& given) {
  Arguments arguments = translated(given);
  arguments.output =
      arguments.dyno.log_file + fmt::format(".{}.gpuprof", ::getpid());
  // Before gRPC starts its threads.
  SignalWatcher signals;
  Recording recording(arguments, "gputrace");
  arguments.pids = find_processes(arguments);
  report::Output output;
  if (arguments.pids.empty()) {
    output.write(
        "No processes were matched, please check --job-id or --pids flags\n");
    output.flush();
    return arguments.dyno.fail_on_no_process ? kFailed : kDone;
  }
  output.print("Matched {} processes\n", arguments.pids.size());
  output.flush();

  arguments.no_subprocesses = true;
  v1::Targets targets = targets_of(arguments);
  targets.set_limit(arguments.dyno.process_limit);
  recording.record(targets, arguments.duration.value_or(0), signals,
                   {.show_progress = true});
  const int status =
      recording.conclude({.instead_of_summary =
                              [&](const profile::Profile& profile) {
                                write_files(arguments, profile, output);
                              },
                          .needs_memory_events = arguments.memory});
  output.flush();
  return status;
}

}  // namespace gpuprof::cli
