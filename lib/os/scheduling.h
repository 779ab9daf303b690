// Hints to the scheduler for the calling thread. Each is ignored where the
// kernel does not know it or allow it.
#pragma once

namespace gpuprof::os {

// Wake on time, and take a CPU at once. A stopped target may be waiting for us.
void run_promptly();

// Give way to other threads, such as those that have called run_promptly().
void run_in_background();

}  // namespace gpuprof::os
