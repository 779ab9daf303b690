#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "daemon/sampler/symbolizer_settings.h"
#include "lib/os/proc/process.h"
#include "proto/capture.pb.h"

namespace gpuprof::sampler {

class BatchSink;
class Companion;
struct CaptureContext;

struct Options {
  std::vector<pid_t> pids;
  bool all = false;
  bool subprocesses = true;
  bool starting = false;             // The pids have yet to start Python.
  std::vector<std::string> job_ids;  // If any, only processes of these.
  std::size_t limit = 0;  // Of processes, but for their helpers. Zero: none.

  bool single_sample = false;
  bool async_tasks = false;
  Nanos start = 0;  // When the delay begins. Zero: once the targets are found.
  Nanos delay = 0;
  Nanos duration = 0;  // Zero: until the targets exit.
  double rate_hz = 100;
  bool native = true;
  double max_pause = 0.02;  // The share of its time that a thread may lose.

  SymbolizerSettings symbolizer;
  std::optional<v1::ClockOffset> clock_offset;

  bool agent = true;
  bool inject = false;
  bool native_events = false;
  bool memory = false;
  bool snapshot = false;  // Instead of a window.
  std::unique_ptr<Companion> (*make_companion)(CaptureContext&,
                                               BatchSink&) = nullptr;

  // Throws Error if whoever asked for the capture may not see this process.
  std::function<void(const os::Process&, const os::Status&)> check_access =
      [](const auto&, const auto&) {};
};

}  // namespace gpuprof::sampler
