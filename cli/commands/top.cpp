#include "cli/commands/recording.h"
#include "cli/commands/targets.h"
#include "cli/top/screen.h"
#include "cli/top/show.h"

namespace gpuprof::cli {

int top_command(const Arguments& arguments) {
  constexpr Nanos kWindow = 5 * kSecond;
  if (is_of_memory(arguments.view.metric)) {
    throw Error(ErrorCode::kUsage, "top does not show memory",
                "use `gpuprof capture --memory`, or `gpuprof snapshot`");
  }
  v1::CaptureRequest request = capture_request(arguments);
  *request.mutable_targets() = targets_of(arguments);
  request.set_duration_ns(arguments.duration.value_or(0));

  const bool on_screen = top::prepare_terminal();
  SignalWatcher signals;
  Client client({arguments.socket, arguments.no_daemon});
  top::Feed feed(client, request, std::max(kWindow, arguments.interval));
  const SignalWatcher::Scope scope(signals);
  // A second signal ends us at once.
  signals.set({.on_quit = [&feed](int /*signal*/, bool /*from_terminal*/) {
    return feed.stop();
  }});

  (on_screen ? top::show_on_screen : top::show_as_text)(
      feed, {arguments.view, arguments.interval});
  feed.finish();
  return feed.a_target_failed() ? kPartial : kDone;
}

}  // namespace gpuprof::cli
