#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/sampling.h"
#include "cli/commands/flags/targets.h"
#include "cli/commands/live/recording.h"
#include "lib/capture/notices.h"
#include "lib/report/text/text_report.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct SnapshotFlags {
  TargetFlags targets;
  bool inject = false;
  bool no_source = false;
  bool no_subprocesses = false;
  ExportFlags output;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    targets.declare(set);
    declare_inject(set, inject);
    declare_no_source(set, no_source);
    declare_no_subprocesses(set, no_subprocesses);
    set.option(
        "-o,--output", "FILE",
        "A capture (default: a generated name), or a .pickle or .json for "
        "PyTorch's MemoryViz",
        [this](const std::string& text) {
          output.path = text;
          if (text.ends_with(".json") || text.ends_with(".json.gz")) {
            output.options.format = "memory-snapshot";
          }
        });
    connection.declare_fleet(set, &targets.job_ids);
  }
};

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

int snapshot_main(const SnapshotFlags& flags) {
  v1::DumpRequest request;
  *request.mutable_targets() = flags.targets.to_proto(flags.no_subprocesses);
  request.set_no_native(true);
  request.set_no_source(flags.no_source);
  request.set_snapshot(true);
  request.set_inject(flags.inject);
  RecordingFlags saving{.output = flags.output};
  saving.view.metric = analysis::Metric::kLive;
  Recording recording(saving, name_prefix_of(request.targets()));
  {
    const SignalWatcher signals;
    Daemons daemons = flags.connection.connect();
    CaptureCollector(daemons,
                     {[&](std::string_view bytes) { recording.append(bytes); }})
        .dump(request);
  }
  return recording.conclude({[](const profile::Profile& profile) {
    const bool gil_was_kept =
        std::ranges::any_of(profile.notices, [](const profile::Notice& notice) {
          return notice.code == capture::NoticeCode::kSnapshotTimedOut;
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

}  // namespace

Command snapshot_command() {
  return {
      {.name = "snapshot",
       .summary = "Save the state of PyTorch's CUDA allocator, now",
       .examples = {"gpuprof snapshot --pid 4242 --inject -o memory.pickle"}},
      snapshot_main};
}

}  // namespace gpuprof::cli
