#include "cli/commands/recording.h"

#include "cli/client/progress.h"
#include "cli/commands/targets.h"
#include "lib/base/text.h"
#include "lib/report/text/text_report.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {

namespace {

// Where --duration does not say how long to wait.
constexpr Nanos kStepPatience = 30 * kSecond;

bool is_one_file(std::string_view output) {
  return !output.ends_with('/') && output.find("{rank}") == output.npos;
}

// "x.pt.trace.json" becomes "x-2.pt.trace.json".
std::string numbered(std::string path, std::uint32_t turn) {
  if (path.empty() || path == "-") return path;
  if (path.ends_with('/')) return fmt::format("{}{}/", path, turn);
  const std::size_t name = path.size() - base_name(path).size();
  std::size_t dot = path.find('.', name + 1);
  // A digit after a dot is more likely part of a version.
  while (dot != path.npos &&
         std::isdigit(static_cast<unsigned char>(path[dot + 1])) != 0) {
    dot = path.find('.', dot + 1);
  }
  return path.insert(std::min(dot, path.size()), fmt::format("-{}", turn));
}

}  // namespace

v1::CaptureRequest capture_request(const Arguments& arguments) {
  v1::CaptureRequest request;
  request.set_delay_ns(arguments.delay);
  request.set_rate_hz(arguments.rate_hz);
  request.set_no_native(!arguments.native);
  request.set_max_pause_percent(arguments.max_pause_percent);
  request.set_no_agent(arguments.no_agent);
  request.set_memory(arguments.memory);
  request.set_inject(arguments.inject);
  request.set_native_events(arguments.native_events);
  return request;
}

Recording::Recording(const Arguments& arguments, std::string_view subject,
                     std::uint32_t turn)
    : arguments_(arguments),
      start_at_(turn == 1 ? arguments.start_at : std::nullopt),
      output_(arguments.repeat > 1 ? numbered(arguments.output, turn)
                                   : arguments.output),
      format_(choose_format(arguments.exporting.format, arguments.output)) {
  if (output_ == "-" || (format_ != nullptr && output_.empty())) {
    throw Error(ErrorCode::kUsage, "the output needs a file name",
                "pass -o FILE");
  }
  if (format_ != nullptr && is_one_file(output_)) export_file_.emplace(output_);
  const bool beside_export = export_file_ && export_file_->can_be_read_back();
  file_.emplace(beside_export ? output_ + ".gpuprof"
                : format_ != nullptr || output_.empty()
                    ? generate_capture_name(subject)
                    : output_);
  if (arguments.iterations > 0 && !file_->can_be_read_back()) {
    throw Error(ErrorCode::kUsage,
                "--iterations needs to read the capture back",
                "pass -o with the name of a plain file");
  }
}

void Recording::record(const v1::Targets& targets, Nanos duration,
                       SignalWatcher& signals, const Hooks& hooks) {
  v1::CaptureRequest request = capture_request(arguments_);
  *request.mutable_targets() = targets;
  request.set_duration_ns(duration);

  recorded_here_ = true;
  Daemons daemons = daemons_of(arguments_);
  std::optional<ProgressBar> progress;
  std::optional<Gathering> gathering;
  const auto stop = [&] {
    stopping_ = true;
    gathering->stop();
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

  if (arguments_.iterations > 0) {
    const bool may_never_end = !arguments_.duration && !targets.starting();
    steps_.emplace(
        StepCounter::Wish{arguments_.iterations, arguments_.view.step_function,
                          may_never_end ? kStepPatience : 0},
        now() + arguments_.delay +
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
  gathering.emplace(daemons, Gathering::Hooks{on_data, on_start});
  try {
    const SignalWatcher::Scope scope(signals);
    gathering->capture(request, start_at_);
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
  if (shortfall)
    report::print_warnings({{shortfall->cause(), shortfall->fix()}});
  report::print_note(
      fmt::format("{} {}", failed ? "What was sampled is kept in" : "Saved",
                  file_->path()));
  if (!file_->can_be_read_back()) return failed ? kFailed : kDone;

  const profile::Profile profile = profile::load_profile(
      {file_->path()},
      {.memory_events = format_ != nullptr ? format_->needs_memory_events
                                           : ending.needs_memory_events});
  const bool partial = report::print_warnings(profile.notices);
  if (profile.stopped_early && recorded_here_ && !stopping_) {
    report::print_warnings(
        {{"the capture was ended early, by `gpuprof captures` or by gpuprofd "
          "itself"}});
  }
  if (ending.has_result && !ending.has_result(profile)) return kFailed;
  const analysis::View view(profile, arguments_.view);
  if (format_ != nullptr) {
    export_file_.reset();
    for (const std::string& path :
         export_to(output_, *format_, view, arguments_.exporting)) {
      report::print_note("Saved " + path);
    }
  }
  report::Output output;
  if (ending.instead_of_summary) {
    ending.instead_of_summary(profile);
  } else {
    report::print_summary(view, output);
  }
  try {
    output.flush();
  } catch (const report::ClosedPipe&) {
    // The summary is a courtesy, and must not change the status.
  }
  if (failed || (partial && profile.processes.empty())) return kFailed;
  return partial || (shortfall && !interrupted_) ? kPartial : kDone;
}

}  // namespace gpuprof::cli
