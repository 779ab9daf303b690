// What `capture`, `run` and `snapshot` share.
#pragma once

#include <atomic>
#include <functional>

#include "cli/client/capture_file.h"
#include "cli/client/signal_watcher.h"
#include "cli/client/step_counter.h"
#include "cli/commands/commands.h"
#include "cli/fleet/gathering.h"
#include "proto/control.pb.h"

namespace gpuprof::cli {

// All but the targets and the duration.
v1::CaptureRequest capture_request(const Arguments& arguments);

class Recording {
 public:
  struct Hooks {
    std::function<void()> on_start = {};  // Once the targets are attached.
    std::function<void(int signal, bool from_terminal)> on_quit = {};
    std::function<bool()> should_stop = {};
    bool show_progress = false;
  };

  // Throws Error if an output is unwritable. `subject` begins a generated name,
  // and `turn` counts the captures of --repeat, from 1.
  Recording(const Arguments& arguments, std::string_view subject,
            std::uint32_t turn = 1);

  // Throws Error only if nothing was recorded.
  void record(const v1::Targets& targets, Nanos duration,
              SignalWatcher& signals, const Hooks& hooks);

  // Whether the user has asked to end the schedule.
  bool was_interrupted() const { return interrupted_; }

  // Instead of record(), for bytes that come by another call.
  void append(std::string_view bytes) { file_->append(bytes); }

  struct Ending {
    // It may print why the capture is of no use.
    std::function<bool(const profile::Profile&)> has_result = {};
    std::function<void(const profile::Profile&)> instead_of_summary = {};
    bool needs_memory_events = false;
  };

  // Prints the summary and where the capture is, and returns the exit status.
  int conclude(const Ending& ending);
  int conclude() { return conclude({}); }

 private:
  const Arguments& arguments_;
  std::optional<Nanos> start_at_;
  std::string output_;
  const Format* format_;  // Null unless an export is wanted too.
  std::optional<CaptureFile>
      export_file_;  // Opened early, only to find out if it can be.
  std::optional<CaptureFile> file_;
  std::optional<Error> failure_;
  std::optional<StepCounter> steps_;
  std::atomic<bool> stopping_ = false;
  bool recorded_here_ = false;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace gpuprof::cli
