#pragma once

#include "agent/process/private_fd.h"
#include "lib/control/agent_endpoint.h"

namespace gpuprof::agent {

// The agent's thread serves one connection: checks the caller, opens a window,
// streams until the caller has had enough or is gone, and switches everything
// off again.
void serve_window(PrivateFd connection, const control::AgentEndpoint& endpoint);

// Whether the hooks are live and CUPTI may be started.
bool window_is_ready();

// At the process's exit: ends any window, and waits a little for its last
// events.
void end_window_for_exit();

// In a forked child. `had_guard` is whether the fork had the ForkGuard.
void abandon_window(bool had_guard);

}  // namespace gpuprof::agent
