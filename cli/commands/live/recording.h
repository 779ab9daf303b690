// What the commands that write a capture file share.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/client/capture_file.h"
#include "cli/client/signal_watcher.h"
#include "cli/client/step_counter.h"
#include "cli/commands/files/formats.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/output.h"
#include "cli/commands/flags/sampling.h"
#include "cli/commands/flags/schedule.h"
#include "cli/fleet/capture_collector.h"
#include "proto/control.pb.h"

namespace gpuprof::cli {

// The flags that `capture` and `run` have in common.
struct RecordingFlags {
  ScheduleFlags schedule = {};
  SamplingFlags sampling = {};
  bool memory = false;
  bool shapes = false;
  std::vector<std::string> command = {};  // To start and record, if any.
  analysis::ViewOptions view = {};        // For the summary and the export.
  ExportFlags output = {};
  bool verbose = false;

  void declare(FlagSet& set, const std::string& default_duration);

  // A request without the targets and the duration.
  v1::CaptureRequest to_proto() const;
};

// One capture, from opening its file to printing its summary. The main thread
// owns it. During record(), the signal watcher's thread and the threads that
// read from daemons call back into it, while the main thread waits.
class Recording {
 public:
  struct Hooks {
    std::function<void()> on_start = {};  // Once the targets are attached.
    std::function<void(int signal, bool from_terminal)> on_quit = {};
    std::function<bool()> should_stop = {};
    bool show_progress = false;
  };

  // Throws Error if an output is unwritable. `name_prefix` begins a generated
  // file name, and `number` counts the captures of --repeat, from 1.
  Recording(RecordingFlags flags, std::string_view name_prefix,
            std::uint32_t number = 1);

  // Throws Error only if nothing was recorded.
  void record(const ConnectionFlags& connection, const v1::Targets& targets,
              Nanos duration, SignalWatcher& signals, const Hooks& hooks);

  // Whether the user has asked to end the schedule.
  bool was_interrupted() const { return interrupted_; }

  // Instead of record(), for a capture that the caller fetches or dumps.
  void append(std::string_view bytes) { file_->append(bytes); }

  struct Ending {
    // Returns false, and may print why, if the capture is of no use.
    std::function<bool(const profile::Profile&)> has_result = {};
    std::function<void(const profile::Profile&)> instead_of_summary = {};
    bool needs_memory_events = false;
  };

  // Prints the summary and where the capture is, and returns the exit status.
  int conclude(const Ending& ending);
  int conclude() { return conclude({}); }

 private:
  const RecordingFlags flags_;
  std::optional<Nanos> start_at_;
  std::string output_;
  const Format* format_;  // Null unless an export is wanted too.
  // Opened early, only to find out whether it can be written.
  std::optional<CaptureFile> export_file_;
  std::optional<CaptureFile> file_;
  std::optional<Error> failure_;
  std::optional<StepCounter> steps_;
  std::atomic<bool> stopping_ = false;
  bool recorded_here_ = false;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace gpuprof::cli
