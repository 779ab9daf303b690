#include "cli/commands/live/recording.h"

#include "cli/client/progress.h"
#include "cli/commands/flags/selection.h"
#include "lib/base/text.h"
#include "lib/report/text/summary/summary.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {

namespace {

// How long --iterations waits for a step, unless --duration sets a limit.
constexpr Nanos kStepTimeout = 30 * kSecond;

bool is_one_file(std::string_view output) {
  return !output.ends_with('/') && output.find("{rank}") == output.npos;
}

// "x.pt.trace.json" becomes "x-2.pt.trace.json".
std::string numbered(std::string path, std::uint32_t number) {
  if (path.empty() || path == "-") return path;
  if (path.ends_with('/')) return fmt::format("{}{}/", path, number);
  const std::size_t name = path.size() - base_name(path).size();
  std::size_t dot = path.find('.', name + 1);
  // A digit after a dot is more likely part of a version.
  while (dot != path.npos &&
         std::isdigit(static_cast<unsigned char>(path[dot + 1])) != 0) {
    dot = path.find('.', dot + 1);
  }
  return path.insert(std::min(dot, path.size()), fmt::format("-{}", number));
}

}  // namespace

void RecordingFlags::declare(FlagSet& set,
                             const std::string& default_duration) {
  schedule.declare(set, default_duration);
  declare_step_function(set, view);
  sampling.declare(set);
  declare_no_source(set, sampling.no_source);
  set.flag("--memory", "Record every allocation and free too", memory)
      .excludes("--no-agent");
  set.flag("--shapes", "Record each operator's call, with its inputs and FLOPs",
           shapes)
      .excludes("--no-agent");
  set.trailing_command(command);
  declare_metric(set, view);
  declare_own(set, view);
  declare_modules(set, view);
  declare_verbose(set, verbose);
  output.declare(
      set,
      "The capture (default: a generated name), or the export if it has a "
      "format");
}

v1::CaptureRequest RecordingFlags::to_proto() const {
  v1::CaptureRequest request =
      sampling.to_proto(/*counts_steps=*/schedule.iterations > 0);
  request.set_delay_ns(schedule.delay);
  request.set_memory(memory);
  request.set_shapes(shapes);
  return request;
}

Recording::Recording(RecordingFlags flags, std::string_view name_prefix,
                     std::uint32_t number)
    : flags_(std::move(flags)),
      start_at_(number == 1 ? flags_.schedule.start_at : std::nullopt),
      output_(flags_.schedule.repeat > 1 ? numbered(flags_.output.path, number)
                                         : flags_.output.path),
      format_(choose_format(flags_.output.options.format, flags_.output.path)) {
  if (format_ != nullptr && output_.empty()) {
    output_ = generate_file_name(name_prefix,
                                 split(format_->extensions, " ").front());
  }
  if (output_ == "-") {
    throw Error(ErrorCode::kUsage, "the output needs a file name",
                "pass -o FILE");
  }
  if (format_ != nullptr && is_one_file(output_)) export_file_.emplace(output_);
  const bool beside_export = export_file_ && export_file_->can_be_read_back();
  file_.emplace(beside_export ? output_ + ".gpuprof"
                : format_ != nullptr || output_.empty()
                    ? generate_capture_name(name_prefix)
                    : output_);
  if (flags_.schedule.iterations > 0 && !file_->can_be_read_back()) {
    throw Error(ErrorCode::kUsage,
                "--iterations needs to read the capture back",
                "pass -o with the name of a plain file");
  }
}

void Recording::record(const ConnectionFlags& connection,
                       const v1::Targets& targets, Nanos duration,
                       SignalWatcher& signals, const Hooks& hooks) {
  v1::CaptureRequest request = flags_.to_proto();
  *request.mutable_targets() = targets;
  request.set_duration_ns(duration);

  recorded_here_ = true;
  Daemons daemons = connection.connect();
  std::optional<ProgressBar> progress;
  std::optional<CaptureCollector> collector;
  const auto stop = [&] {
    stopping_ = true;
    collector->stop();
  };
  SignalWatcher::Handlers handlers;
  handlers.on_quit = [&](int signal, bool from_terminal) {
    // A second signal ends us at once, unless there is a command to wait for.
    const bool handled = !interrupted_.exchange(true) || hooks.on_quit;
    if (hooks.on_quit) hooks.on_quit(signal, from_terminal);
    stop();
    return handled;
  };
  handlers.on_idle = [&] {
    if (progress) progress->draw();
    if (hooks.should_stop && hooks.should_stop()) stop();
  };

  if (flags_.schedule.iterations > 0) {
    const bool may_never_end = !flags_.schedule.duration && !targets.starting();
    steps_.emplace(StepCounter::Request{flags_.schedule.iterations,
                                        flags_.view.step_function,
                                        may_never_end ? kStepTimeout : 0},
                   now() + flags_.schedule.delay +
                       (start_at_ ? *start_at_ - now(CLOCK_REALTIME) : 0));
  }
  const auto on_data = [&](std::string_view bytes) {
    file_->append(bytes);
    if (steps_ && !stopping_ && steps_->is_done(file_->path())) stop();
  };
  const auto on_start = [&](Nanos wait) {
    if (hooks.show_progress) progress.emplace(wait, duration);
    signals.set(handlers);
    if (hooks.on_start) hooks.on_start();
  };
  collector.emplace(daemons, CaptureCollector::Hooks{on_data, on_start});
  try {
    const SignalWatcher::Scope scope(signals);
    collector->capture(request, start_at_);
  } catch (const Error& error) {
    if (file_->is_empty()) throw;
    failure_ = error;
  }
}

int Recording::conclude(const Ending& ending) {
  if (file_->why_moved()) report::print_error(*file_->why_moved());
  if (failure_) report::print_error(*failure_);
  const bool failed = failure_ || file_->why_moved();
  const auto shortfall =
      steps_ && !failure_ ? steps_->cut(file_->path()) : std::nullopt;
  if (shortfall) {
    report::print_warnings({{shortfall->cause(), shortfall->fix()}});
  }
  report::print_note(
      fmt::format("{} {}", failed ? "What was sampled is kept in" : "Saved",
                  file_->path()));
  if (!file_->can_be_read_back()) return failed ? kFailed : kDone;

  const profile::Profile profile = profile::load_profile(
      {file_->path()},
      flags_.view.loading(format_ != nullptr ? format_->needs_memory_events
                                             : ending.needs_memory_events));
  const bool partial = report::print_warnings(profile.notices);
  if (profile.stopped_early && recorded_here_ && !stopping_) {
    report::print_warnings(
        {{"the capture was ended early, by `gpuprof captures` or by gpuprofd "
          "itself"}});
  }
  if (ending.has_result && !ending.has_result(profile)) return kFailed;
  const analysis::View view(profile, flags_.view);
  if (format_ != nullptr) {
    export_file_.reset();
    for (const std::string& path :
         export_to(output_, *format_, view, flags_.output.options)) {
      report::print_note("Saved " + path);
    }
  }
  report::Output output;
  if (ending.instead_of_summary) {
    ending.instead_of_summary(profile);
  } else {
    report::print_summary(view, flags_.verbose, output);
  }
  try {
    output.flush();
  } catch (const report::ClosedPipe&) {
    // The capture is saved, so a lost summary must not change the exit status.
  }
  if (failed || (partial && profile.processes.empty())) return kFailed;
  return partial || (shortfall && !interrupted_) ? kPartial : kDone;
}

}  // namespace gpuprof::cli
