// Notes which operator adds each node to a stream capture between windows. For
// the length of that capture it borrows the journal and the operators'
// callbacks, which make the stacks; the events are thrown away. It follows one
// capture at a time.
#pragma once

#include "agent/graph_hooks/driver.h"

namespace gpuprof::agent::graph_hooks {

// For the job's threads, after the calls that begin and end a capture. `driver`
// must last for ever, and `at_exit` is as for operators::install(). `graph` is
// null if the capture has failed.
void begin_watching(const Driver& driver, Handle stream,
                    void (*at_exit)()) noexcept;
void end_watching(Handle stream, Handle graph) noexcept;

// For the agent's thread. While there is one, the journal is a window's, and
// nodes are left to CUPTI.
class [[nodiscard]] WatchingPaused {
 public:
  WatchingPaused();
  WatchingPaused(const WatchingPaused&) = delete;
  WatchingPaused& operator=(const WatchingPaused&) = delete;
  ~WatchingPaused();
};

// In a forked child.
void abandon_watching();

}  // namespace gpuprof::agent::graph_hooks
