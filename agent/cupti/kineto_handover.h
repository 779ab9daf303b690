#pragma once

namespace gpuprof::agent::cupti {

// From now on, `give_way` is called before PyTorch sets up CUPTI for itself.
// Kineto need not subscribe to do that, so CUPTI would not turn it away.
void watch_for_rivals(void* cupti_handle, void (*give_way)());

}  // namespace gpuprof::agent::cupti
