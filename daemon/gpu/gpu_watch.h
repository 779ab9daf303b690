#pragma once

#include <memory>

#include "daemon/sampler/companion.h"

namespace gpuprof::gpu {

// The GPU's side of a capture: agents, injected if need be, and NVML.
std::unique_ptr<sampler::Companion> make_gpu_watch(
    sampler::CaptureContext& capture, sampler::BatchSink& sink);

}  // namespace gpuprof::gpu
