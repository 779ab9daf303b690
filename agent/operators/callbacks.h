// PyTorch's RecordFunction callbacks. They run on the job's threads, keep each
// thread's Scopes, and tell the journal of nodes and of calls.
#pragma once

#include "agent/operators/libtorch.h"

namespace gpuprof::agent::operators {

struct Environment {
  Libtorch torch;
  OwnFrames frames;
  std::string path;  // Of libtorch_cpu.
};

enum class Detail : std::uint8_t { kOff, kNames, kShapes };

// `environment` must last for ever, and be the same each time: a callback may
// still come after its removal.
std::array<Callback, 4> callbacks_for(const Environment& environment,
                                      Detail detail);

// With kOff, they only end what they have begun.
void set_detail(Detail detail);

// Whether, with shapes, each call is an event. That is only while launches are
// recorded too, or FLOPs would be set against the time of fewer kernels.
void record_each_call(bool on);

}  // namespace gpuprof::agent::operators
