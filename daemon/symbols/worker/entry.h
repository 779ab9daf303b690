#pragma once

namespace gpuprof::symbols::worker {

inline constexpr const char* kWorkerFlag = "--symbolizer-worker";

// To be called first in main(). In a worker it never returns.
void enter_if_asked(int argc, char** argv);

// Whether this program has made that call, and so can be its own worker.
bool can_start();

}  // namespace gpuprof::symbols::worker
