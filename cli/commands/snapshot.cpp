#include "cli/commands/recording.h"
#include "cli/commands/targets.h"
#include "lib/report/text/text_report.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

// The sample that comes with a snapshot shows who had the GIL.
void explain_missing_snapshots(const profile::Profile& profile) {
  const analysis::View view(profile, {});
  for (const analysis::Sample& sample : view.samples()) {
    if (!sample.state->holds_gil) continue;
    const profile::Frame* line =
        view.stacks().innermost(sample.stack, [](const profile::Frame& frame) {
          return frame.kind == profile::Frame::Kind::kPython;
        });
    report::print_note(fmt::format(
        "  {} of process {} holds the GIL{}", report::describe(*sample.thread),
        view.process_of(*sample.thread).pid,
        line == nullptr ? "" : " in " + report::describe(*line)));
  }
}

}  // namespace

int snapshot_command(const Arguments& arguments) {
  v1::DumpRequest request;
  *request.mutable_targets() = targets_of(arguments);
  request.set_no_native(true);
  request.set_snapshot(true);
  request.set_inject(arguments.inject);
  Arguments shown = arguments;
  shown.view.metric = analysis::Metric::kLive;
  Recording recording(shown, subject_of(request.targets()));
  {
    const SignalWatcher signals;
    Daemons daemons = daemons_of(arguments);
    Gathering(daemons,
              {[&](std::string_view bytes) { recording.append(bytes); }})
        .dump(request);
  }
  return recording.conclude({[](const profile::Profile& profile) {
    const bool gil_was_kept =
        std::ranges::any_of(profile.notices, [](const profile::Notice& notice) {
          return notice.text.find("GIL") != std::string::npos;
        });
    if (gil_was_kept) explain_missing_snapshots(profile);
    if (profile.snapshots == 0 && profile.notices.empty()) {
      report::print_error(
          {ErrorCode::kFailed,
           "there is no snapshot: no process has both CUDA and a running agent",
           "a snapshot is of PyTorch's CUDA allocator; for CPU memory, use "
           "`gpuprof capture --memory`"});
    }
    return profile.snapshots > 0;
  }});
}

}  // namespace gpuprof::cli
