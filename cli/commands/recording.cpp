#include "cli/commands/recording.h"

#include "cli/live/client.h"
#include "cli/print/progress.h"
#include "cli/print/text_report.h"
#include "cli/print/words.h"

namespace gpuprof::cli {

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

Recording::Recording(const Arguments& arguments, std::string_view subject)
    : arguments_(arguments),
      format_(choose_format(arguments.exporting.format, arguments.output)) {
  if (arguments.output == "-" ||
      (format_ != nullptr && arguments.output.empty())) {
    throw Error(ErrorCode::kUsage, "the output needs a file name",
                "pass -o FILE");
  }
  if (format_ != nullptr) export_file_.emplace(arguments.output);
  const bool beside_export =
      format_ != nullptr && export_file_->can_be_read_back();
  file_.emplace(beside_export ? arguments.output + ".gpuprof"
                : format_ != nullptr || arguments.output.empty()
                    ? generate_capture_name(subject)
                    : arguments.output);
}

void Recording::record(const v1::Targets& targets, Nanos duration,
                       SignalWatcher& signals, const Hooks& hooks) {
  v1::CaptureRequest request = capture_request(arguments_);
  *request.mutable_targets() = targets;
  request.set_duration_ns(duration);

  Client client({arguments_.socket, arguments_.no_daemon});
  std::optional<ProgressBar> progress;
  std::string id;

  const auto stop = [&] {
    if (!std::exchange(stopping_, true)) client.stop_capture(id);
  };
  SignalWatcher::Handlers handlers;
  handlers.on_quit = [&](int signal, bool from_terminal) {
    // A second signal ends us at once, unless there is a command to wait for.
    const bool handled = !stopping_ || hooks.on_quit;
    if (hooks.on_quit) hooks.on_quit(signal, from_terminal);
    stop();
    return handled;
  };
  handlers.on_idle = [&] {
    if (progress) progress->draw();
    if (hooks.should_stop && hooks.should_stop()) stop();
  };

  try {
    const SignalWatcher::Scope scope(signals);
    client.capture(request, [&](const v1::CaptureEvent& event) {
      if (event.has_data()) file_->append(event.data());
      if (!event.has_capture_id()) return;
      id = event.capture_id();
      if (hooks.show_progress) progress.emplace(arguments_.delay, duration);
      signals.set(handlers);
      if (hooks.on_start) hooks.on_start();
    });
  } catch (const Error& error) {
    if (file_->is_empty()) throw;
    failure_ = error;
  }
}

int Recording::conclude(
    const std::function<bool(const analysis::Profile&)>& has_result) {
  if (file_->why_moved()) print_error(*file_->why_moved());
  if (failure_) print_error(*failure_);
  const bool failed = failure_ || file_->why_moved();
  print_note(fmt::format("{} {}",
                         failed ? "What was sampled is kept in" : "Saved",
                         file_->path()));
  if (!file_->can_be_read_back()) return failed ? kFailed : kDone;

  const analysis::Profile profile = analysis::load_profile(
      {file_->path()},
      {.memory_events = format_ != nullptr && format_->needs_memory_events});
  const bool partial = print_warnings(profile.notices);
  if (profile.stopped_early && !stopping_) {
    print_warnings(
        {{"gpuprofd ended the capture early; it may be shutting down"}});
  }
  if (has_result && !has_result(profile)) return kFailed;
  const analysis::View view(profile, arguments_.view);
  if (format_ != nullptr) {
    export_file_.reset();
    export_to(arguments_.output, *format_, view, arguments_.exporting);
    print_note("Saved " + arguments_.output);
  }
  Output output;
  print_summary(view, output);
  try {
    output.flush();
  } catch (const ClosedPipe&) {
    // The summary is a courtesy, and must not change the status.
  }
  if (failed || (partial && profile.processes.empty())) return kFailed;
  return partial ? kPartial : kDone;
}

}  // namespace gpuprof::cli
