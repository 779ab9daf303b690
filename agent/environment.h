#pragma once

namespace gpuprof::agent {

bool was_preloaded();

// Whether this is Python, under a `gpuprof run --memory` that is still going
// on.
bool memory_capture_awaits_python();

// Whether Python was started so that a second thread makes os.fork() raise.
bool fork_warning_is_fatal();

// Names the agent in `variable`, unless that is set.
void offer_agent(const char* variable);

}  // namespace gpuprof::agent
