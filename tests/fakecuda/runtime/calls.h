#pragma once

#include <cuda_runtime_api.h>
#include <cupti_runtime_cbid.h>

#include "tests/fakecuda/driver/calls.h"

namespace fakecuda {

inline thread_local cudaError_t last_error = cudaSuccess;

template <typename Body>
cudaError_t runtime_call(uint32_t id, const Body& body,
                         const char* symbol = nullptr) {
  const auto result =
      static_cast<cudaError_t>(api_call(Domain::kRuntime, id, symbol, body));
  if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
  return result;
}

// For a call that has nothing to do on a simulated device.
inline cudaError_t runtime_call(uint32_t id) {
  return runtime_call(id, [] {});
}

// The runtime call `id`, with a call to cuLaunchKernel inside it.
cudaError_t launch_kernel(uint32_t id, CUfunction kernel, dim3 grid, dim3 block,
                          size_t shared_bytes, cudaStream_t stream);

}  // namespace fakecuda

#define RUNTIME_ID(name) CUPTI_RUNTIME_TRACE_CBID_##name
