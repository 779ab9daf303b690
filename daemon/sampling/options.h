#pragma once

#include <functional>
#include <optional>

#include "daemon/discovery/query.h"
#include "daemon/symbols/symbolizer_settings.h"
#include "proto/capture.pb.h"

namespace gpuprof::sampling {

// What a capture or a dump is asked to do. All of its threads read this, and
// nothing changes it once they have started.
struct Options {
  discovery::Query targets;

  bool single_sample = false;
  bool async_tasks = false;
  bool locals = false;  // Only for what is never stored.
  Nanos start = 0;  // When the delay begins. Zero: once the targets are found.
  Nanos delay = 0;
  Nanos duration = 0;  // Zero: until the targets exit.
  double rate_hz = 100;
  bool native = true;
  bool source = false;      // Store the lines that Python frames refer to.
  double max_pause = 0.02;  // The share of its time that a thread may lose.
  double max_cpu = 1;  // The share of a CPU that the sampling thread may take.
  v1::Sampler sampler = v1::SAMPLER_UNSPECIFIED;  // BPF where it can run.

  // The sampling thread hands over its samples this often, while they change.
  Nanos batch_period = 50 * kMillisecond;
  // A killed profiler loses at most this much.
  Nanos chunk_period = 500 * kMillisecond;
  // The tables start anew after this long, since a damaged chunk takes with it
  // all those up to the next reset. With the chunk that passes the mark, that
  // is under 5 s.
  Nanos reset_period = 4 * kSecond;
  // They also do if this says so. The recording thread asks after each chunk.
  std::function<bool()> wants_reset = [] { return false; };
  // Of CPUs, memory and GPUs. NVML's own figures change no faster.
  Nanos reading_period = 200 * kMillisecond;

  bool progress =
      false;  // Count optimizers' steps, and learn how processes end.

  symbols::SymbolizerSettings symbolizer;
  std::optional<v1::ClockOffset> clock_offset;

  bool agent = true;
  bool inject = false;
  bool native_events = false;
  bool memory = false;
  bool shapes = false;
  bool snapshot = false;  // Of the CUDA allocator, instead of events.
};

}  // namespace gpuprof::sampling
