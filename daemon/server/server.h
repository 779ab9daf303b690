#pragma once

#include <list>

#include "daemon/server/clients.h"
#include "daemon/server/listener.h"
#include "daemon/server/monitoring/metrics_server.h"
#include "daemon/server/monitoring/otlp_pusher.h"

namespace gpuprof::server {

// gpuprofd's main loop: accepts connections, reloads, and answers to systemd.
// It belongs to the main thread.
class Server {
 public:
  // Reads the configuration and begins to listen. Throws Error.
  explicit Server(ConfigSource source);

  // Reloads on SIGHUP. Any other signal from the signalfd ends every capture
  // cleanly, and returns.
  void serve(int signals);

 private:
  void listen_on_tcp(const std::optional<TcpConfig>& tcp);
  void serve_metrics(const std::optional<MetricsConfig>& config);
  std::string metrics();
  std::vector<const Listener*> listeners() const;
  std::string status() const;
  void accept(const Listener& listener);
  void reload();

  const ConfigSource source_;
  CurrentPolicy policy_;
  const Config first_;  // For what only a restart changes.
  std::list<Listener> fixed_listeners_;
  std::optional<Listener> tcp_listener_;
  std::optional<Endpoint> tcp_endpoint_;
  bool inherits_tcp_ = false;
  std::optional<service::Service> service_;
  std::optional<Clients> clients_;
  std::optional<OtlpPusher> otlp_;
  std::optional<MetricsServer> metrics_;
};

}  // namespace gpuprof::server
