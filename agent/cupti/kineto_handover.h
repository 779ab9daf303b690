#pragma once

namespace gpuprof::agent::cupti {

// From now on, `hand_over` is called on the job's thread before PyTorch sets up
// CUPTI for itself. Kineto need not subscribe to do that, so CUPTI would not
// turn it away.
void intercept_kineto(void* cupti_handle, void (*hand_over)());

}  // namespace gpuprof::agent::cupti
