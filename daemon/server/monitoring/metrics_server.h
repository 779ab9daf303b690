#pragma once

#include <event2/event.h>
#include <event2/http.h>

#include <functional>
#include <thread>

#include "daemon/server/listener.h"
#include "daemon/server/monitoring/event_loop.h"
#include "daemon/server/policy.h"

namespace gpuprof::server {

// Answers GET /metrics, on a thread of its own, "metrics". Under TLS, only to
// the certificates that are listed as clients. The object belongs to the main
// thread.
class MetricsServer {
 public:
  // That thread calls `text`. `policy` must outlive it. Throws Error.
  MetricsServer(const MetricsConfig& config, const CurrentPolicy& policy,
                std::function<std::string()> text);
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  ~MetricsServer();

  const MetricsConfig& config() const { return config_; }
  std::string address() const { return listener_.address(); }

 private:
  bufferevent* open_connection();
  bool admits(evhttp_request* request) const;
  void answer(evhttp_request* request);

  const MetricsConfig config_;
  const CurrentPolicy& policy_;
  const std::function<std::string()> text_;
  const Listener listener_;
  os::Event closing_;
  const EventLoop events_ = new_event_loop();
  Owned<evhttp, evhttp_free> http_;
  evconnlistener* accepting_ = nullptr;  // Belongs to that.
  std::jthread thread_;
};

}  // namespace gpuprof::server
