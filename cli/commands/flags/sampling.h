// Flags that say what is sampled, and how often.
#pragma once

#include <optional>

#include "cli/commands/parser/parser.h"
#include "proto/control.pb.h"

namespace gpuprof::cli {

// Whose stacks are read, and with which frames.
struct StackFlags {
  bool no_subprocesses = false;
  bool native = true;

  void declare(FlagSet& set);
};

struct SamplingFlags {
  std::optional<double> rate_hz;
  double max_pause_percent = 2;
  double max_cpu_percent = 0;  // The daemon's default.
  v1::Sampler sampler = v1::SAMPLER_UNSPECIFIED;
  bool no_agent = false;
  bool inject = false;
  bool native_events = false;
  bool no_source = false;  // Declared by the commands that store a capture.
  StackFlags stacks;

  void declare(FlagSet& set);

  // A request without targets or times. Counting steps raises the default rate.
  v1::CaptureRequest to_proto(bool counts_steps = false) const;
};

Flag declare_inject(FlagSet& set, bool& inject);
void declare_no_source(FlagSet& set, bool& no_source);

}  // namespace gpuprof::cli
