#pragma once

namespace gpuprof::agent {

// Runs `body` on a detached thread that takes none of the program's signals.
// Returns an errno, or zero.
[[nodiscard]] int start_thread(void (*body)());

}  // namespace gpuprof::agent
