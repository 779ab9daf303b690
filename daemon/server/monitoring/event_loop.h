#pragma once

#include <event2/event.h>

#include "lib/base/owned.h"

namespace gpuprof::server {

using EventLoop = Owned<event_base, event_base_free>;

// Null if that fails. It uses poll(): libevent's HTTP closes a socket before it
// takes it out of an epoll set, and another thread may have its number by then.
inline EventLoop new_event_loop() {
  const Owned<event_config, event_config_free> config(event_config_new());
  if (!config || event_config_avoid_method(config.get(), "epoll") != 0) {
    return nullptr;
  }
  return EventLoop(event_base_new_with_config(config.get()));
}

}  // namespace gpuprof::server
