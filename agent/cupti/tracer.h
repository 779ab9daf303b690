// Takes CUPTI for a window, and gives it back. What goes wrong on the way
// becomes a notice in the journal. The agent's thread never waits for the
// device. A thread of the job waits in one case: as it starts torch.profiler,
// it is held until we have let go of CUPTI, and that may wait for the device,
// as torch.profiler's own start would.
#pragma once

#include <functional>

#include "agent/data/batch.h"
#include "lib/cpython/runtime.h"

namespace gpuprof::agent::cupti {

// For the agent's thread, in this order.
void open_window(const std::optional<cpython::Runtime>& python, bool memory);
// Starts tracing once CUDA is in use, and then collects what is ready.
void poll();
// False for the first seconds in which CUPTI is being attached.
bool has_started();
// Puts the batch's GPU events on the monotonic clock.
void convert_times(Batch& batch);
// Waits a little for the work that is still queued. `pump` must send what is in
// the journal, and sleep briefly.
void close_window(bool process_exits, const std::function<void()>& pump);

// For the thread that initialises CUDA. Between these two the agent's thread
// leaves CUPTI alone, because attaching would wait for the driver's lock.
void begin_initialization();
void end_initialization();

// In a forked child.
void abandon();

}  // namespace gpuprof::agent::cupti
