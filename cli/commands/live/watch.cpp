#include <fmt/chrono.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <filesystem>

#include "cli/client/signal_watcher.h"
#include "cli/client/supervisor.h"
#include "cli/commands/commands.h"
#include "cli/commands/flags/targets.h"
#include "daemon/service/recorder/host_recorder.h"
#include "daemon/service/requests.h"
#include "lib/base/text.h"
#include "lib/os/descriptors.h"
#include "lib/report/incidents/incident.h"
#include "lib/report/output.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

constexpr Nanos kWatchPoll = 100 * kMillisecond;

struct WatchFlags {
  TargetFlags targets;
  std::string directory = ".";
  std::vector<std::string> command;

  void declare(FlagSet& set) {
    targets.declare(set);
    set.option("--dir",
               "Where to write a capture of each incident (default: here)",
               directory)
        .type_name("DIR");
    set.trailing_command(command);
  }
};

// Holds the rings. Where it cannot be made, its path is empty.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::error_code ignored;
    const std::filesystem::path base =
        std::filesystem::temp_directory_path(ignored);
    path_ = (base.empty() ? "/tmp" : base) / "gpuprof-watch-XXXXXX";
    if (::mkdtemp(path_.data()) == nullptr) path_.clear();
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Writes each incident's file, and prints its findings.
class IncidentPrinter {
 public:
  using Change = incidents::IncidentKeeper::Change;

  // Throws Error unless the folder can be written.
  IncidentPrinter(const std::string& directory, int stream)
      : directory_(directory), stream_(stream) {
    std::error_code ignored;
    std::filesystem::create_directories(directory_, ignored);
    if (::access((directory + "/.").c_str(), W_OK) != 0) {
      throw Error(
          ErrorCode::kFailed,
          fmt::format("cannot write in {}: {}", directory, errno_text(errno)),
          "pass --dir with a folder that you can write");
    }
  }

  void operator()(const v1::Incident& incident, std::string_view capture,
                  Change change) {
    const std::tm began = fmt::localtime(incident.began_ns() / kSecond);
    const std::string& path =
        paths_
            .try_emplace(incident.id(),
                         (directory_ /
                          fmt::format("incident-{:%Y%m%d-%H%M%S}-{}.gpuprof",
                                      began, incident.id().substr(0, 6)))
                             .lexically_normal())
            .first->second;
    std::string saved = "Saved " + path;
    try {
      report::Output file(path);
      file.write(capture);
      file.flush();
    } catch (const Error& error) {
      saved = "Not saved: " + error.cause();
    }
    if (change == Change::kGrown) return;
    std::ignore = os::write_all(
        stream_,
        fmt::format(
            "gpuprof: {} at {:%F %T}: {}\n{}  {}\n",
            change == Change::kNew ? "incident" : "more of the incident", began,
            report::incident_title(incident), report::incident_text(incident),
            printable(saved)));
  }

 private:
  std::filesystem::path directory_;
  int stream_;
  std::map<std::string, std::string> paths_;  // By id.
};

// Until the targets have ended, or `is_over` says so. Returns whether it
// recorded any.
bool record_incidents(discovery::Query targets, const ScratchFolder& scratch,
                      IncidentPrinter printer,
                      const std::function<bool()>& is_over) {
  if (scratch.path().empty()) {
    throw Error(ErrorCode::kFailed,
                "cannot make a temporary folder for the samples",
                "set TMPDIR to a folder that you can write");
  }
  os::raise_descriptor_limit();
  spdlog::set_default_logger(spdlog::stderr_logger_mt("watch"));
  spdlog::set_pattern("gpuprof: warning: %v");
  spdlog::set_level(spdlog::level::warn);
  service::Settings settings;
  settings.recorder = {.enabled = true,
                       .every_python = true,
                       .limits = {.quota = 256 << 20},
                       .on_incident = {}};
  // Root in a container may lack the right to become another user.
  settings.symbolizer = {.user = {}};
  service::HostRecorder recorder(
      scratch.path(), settings, {std::move(targets), true}, std::move(printer));
  while (!is_over() && !recorder.is_exhausted()) sleep_for(kWatchPoll);
  return recorder.has_recorded();
}

int watch_command_line(const WatchFlags& flags) {
  const ScratchFolder scratch;
  return run_attended(flags.command, [&](const Child& child) {
    try {
      // The standard output is the command's.
      if (!record_incidents(
              {.pids = {child.pid()}, .starting = true, .job_ids = {}}, scratch,
              {flags.directory, STDERR_FILENO},
              [&child] { return child.has_exited(); })) {
        report::print_warnings(
            {{"nothing was watched, since no Python that gpuprof can read ran "
              "for 2 s"}});
      }
    } catch (const Error& error) {
      if (child.has_exited()) return;
      report::print_warnings(
          {{error.cause() + ", so the command runs unwatched", error.fix()}});
    }
  });
}

int watch_targets(const WatchFlags& flags) {
  v1::DumpRequest request;
  *request.mutable_targets() = flags.targets.to_proto(false);
  request.set_no_native(true);
  std::atomic<bool> is_interrupted = false;
  SignalWatcher signals;
  signals.set(
      {.on_quit = [&](int, bool) { return !is_interrupted.exchange(true); }});
  os::raise_descriptor_limit();
  const sampling::Options options =
      service::options_for(service::Caller::self(), request);
  // For its errors, which say why a target cannot be watched.
  int status = kDone;
  for (const notices::Notice& notice : service::sample_once(options).notices) {
    const v1::Notice told = notices::to_message(notice);
    if (report::print_warnings(
            {{told.text(), told.fix(), told.target_failed()}})) {
      status = kPartial;
    }
  }
  IncidentPrinter printer(flags.directory, STDOUT_FILENO);
  report::print_note(
      "Watching for incidents, until the job ends or you press Ctrl-C.");
  record_incidents(options.targets, ScratchFolder(), std::move(printer),
                   [&] { return is_interrupted.load(); });
  return status;
}

int watch_main(const WatchFlags& flags) {
  if (flags.command.empty() == flags.targets.empty()) {
    throw Error(ErrorCode::kUsage,
                flags.command.empty()
                    ? "no target and no command was given"
                    : "a target and a command exclude each other",
                "for example: gpuprof watch -- python train.py, or gpuprof "
                "watch --pid PID");
  }
  return flags.command.empty() ? watch_targets(flags)
                               : watch_command_line(flags);
}

}  // namespace

Command watch_command() {
  return {{.name = "watch",
           .summary = "Record a job, and save a capture whenever it stalls, "
                      "slows, leaks or dies",
           .examples = {"gpuprof watch --dir incidents -- python train.py",
                        "gpuprof watch --pid 4242"}},
          watch_main};
}

}  // namespace gpuprof::cli
