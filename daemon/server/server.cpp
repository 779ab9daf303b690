#include "daemon/server/server.h"

#include <fmt/format.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/signalfd.h>

#include <csignal>
#include <filesystem>

#include "daemon/server/monitoring/metrics_text.h"
#include "daemon/server/systemd.h"
#include "daemon/service/recorder/host_recorder.h"
#include "lib/os/descriptors.h"

namespace gpuprof::server {
namespace {

void prepare_state_directory(const std::string& path) {
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) {
    std::filesystem::permissions(path, std::filesystem::perms::owner_all,
                                 error);
  }
  if (error || ::access(path.c_str(), W_OK | X_OK) != 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot write in the state directory {}", path),
                "run gpuprofd as root, or pass --state-dir with a directory "
                "that you can write");
  }
}

int read_signal(int signals) {
  signalfd_siginfo signal{};
  return ::read(signals, &signal, sizeof signal) > 0 ? signal.ssi_signo : 0;
}

void log_warnings(const Policy& policy) {
  for (const std::string& warning : policy.warnings()) {
    spdlog::warn("{}", warning);
  }
}

}  // namespace

Server::Server(ConfigSource source)
    : source_(std::move(source)),
      policy_(std::make_shared<Policy>(source_.read())),
      first_(policy_.get()->config()) {
  bool inherits_local = false;
  for (os::Fd& socket : inherited_sockets()) {
    const Listener& listener = fixed_listeners_.emplace_back(std::move(socket));
    (listener.is_tcp() ? inherits_tcp_ : inherits_local) = true;
  }
  if (inherits_tcp_ && !first_.tcp) {
    throw Error(ErrorCode::kFailed,
                "systemd has passed a TCP socket, but TCP is off",
                "set tcp.enabled in the configuration, or take the port out of "
                "gpuprofd.socket");
  }
  prepare_state_directory(first_.state_directory);
  if (!inherits_local) fixed_listeners_.emplace_back(first_.socket);
  listen_on_tcp(first_.tcp);
  // The service starts after the listeners, so that a second daemon fails
  // before it touches the store.
  service_.emplace(first_.state_directory);
  service_->configure(first_.settings);
  clients_.emplace(*service_, policy_);
  otlp_.emplace(*service_, policy_);
  serve_metrics(first_.metrics);
}

std::string Server::metrics() {
  const OtlpPusher::Counts pushes =
      otlp_ ? otlp_->counts() : OtlpPusher::Counts();
  const auto recorder = service_ ? service_->recorder() : nullptr;
  return recorder ? metrics_text(recorder->totals(),
                                 recorder->rings().disk_bytes(), pushes)
                  : metrics_text({}, 0, pushes);
}

void Server::serve_metrics(const std::optional<MetricsConfig>& config) {
  if (config && metrics_ && config->endpoint == metrics_->config().endpoint) {
    return;
  }
  const auto previous =
      metrics_ ? std::optional(metrics_->config()) : std::nullopt;
  const auto text = std::bind_front(&Server::metrics, this);
  metrics_.reset();
  try {
    if (config) metrics_.emplace(*config, policy_, text);
  } catch (const Error&) {
    if (previous) metrics_.emplace(*previous, policy_, text);
    throw;
  }
}

void Server::listen_on_tcp(const std::optional<TcpConfig>& tcp) {
  const auto wanted = tcp ? std::optional(tcp->endpoint) : std::nullopt;
  if (inherits_tcp_ || wanted == tcp_endpoint_) return;
  // Close the old listener first, since the two may share a port.
  tcp_listener_.reset();
  const auto previous = std::exchange(tcp_endpoint_, std::nullopt);
  try {
    if (wanted) tcp_listener_.emplace(*wanted);
    tcp_endpoint_ = wanted;
  } catch (const Error&) {
    if (previous) tcp_listener_.emplace(*previous);
    tcp_endpoint_ = previous;
    throw;
  }
}

std::vector<const Listener*> Server::listeners() const {
  std::vector<const Listener*> all;
  for (const Listener& listener : fixed_listeners_) all.push_back(&listener);
  if (tcp_listener_) all.push_back(&*tcp_listener_);
  return all;
}

std::string Server::status() const {
  std::vector<std::string> addresses;
  for (const Listener* listener : listeners()) {
    addresses.push_back(listener->address() +
                        (listener->is_tcp() ? " (TLS)" : ""));
  }
  return fmt::format("listening on {}{}", fmt::join(addresses, " and "),
                     metrics_ ? "; metrics are at " + metrics_->address() : "");
}

void Server::accept(const Listener& listener) {
  auto [socket, address] = listener.accept();
  if (!socket) {
    // The connection still waits, so polling again at once would spin.
    if (errno == EMFILE || errno == ENFILE) sleep_for(100 * kMillisecond);
    return;
  }
  try {
    if (!os::may_keep(socket.get(), os::DescriptorUse::kConnection)) {
      throw os::OutOfDescriptors();
    }
    if (listener.is_tcp()) {
      clients_->add_remote(std::move(socket), address);
    } else {
      clients_->add_local(std::move(socket));
    }
  } catch (const std::exception& exception) {
    spdlog::error("cannot take a connection: {}", exception.what());
  }
}

void Server::reload() {
  notify_reloading();
  try {
    const auto policy = std::make_shared<Policy>(source_.read());
    const Config& config = policy->config();
    listen_on_tcp(config.tcp);
    try {
      serve_metrics(config.metrics);
    } catch (const Error&) {
      listen_on_tcp(policy_.get()->config().tcp);
      throw;
    }
    service_->configure(config.settings);
    policy_.replace(policy);
    if (config.socket != first_.socket ||
        config.state_directory != first_.state_directory) {
      spdlog::warn("socket and state_dir change only with a restart");
    }
    log_warnings(*policy);
    spdlog::info("reloaded: {}; {}", policy->summary(), status());
    notify_ready(status());
    return;
  } catch (const Error& error) {
    spdlog::error("not reloaded, so the old configuration holds: {} (fix: {})",
                  error.cause(), error.fix());
  } catch (const std::exception& exception) {
    spdlog::error("not reloaded: {}", exception.what());
  }
  notify_ready(status() + "; the last reload failed");
}

void Server::serve(int signals) {
  spdlog::info("{}", status());
  log_warnings(*policy_.get());
  notify_ready(status());

  const std::optional<Nanos> watchdog = watchdog_interval();
  Nanos next_sign_of_life = 0;
  while (true) {
    if (watchdog && now() >= next_sign_of_life) {
      // If the store is stuck, this hangs, and systemd then restarts us.
      service_->list_captures(service::Caller::self());
      notify_alive();
      next_sign_of_life = now() + *watchdog;
    }
    const std::vector<const Listener*> open = listeners();
    std::vector<pollfd> watched = {{signals, POLLIN, 0},
                                   {clients_->finished(), POLLIN, 0}};
    for (const Listener* listener : open) {
      watched.push_back({listener->fd(), POLLIN, 0});
    }
    const timespec timeout =
        to_timespec(std::max<Nanos>(next_sign_of_life - now(), 0));
    ::ppoll(watched.data(), watched.size(), watchdog ? &timeout : nullptr,
            nullptr);

    if (watched[0].revents != 0) {
      if (read_signal(signals) != SIGHUP) break;
      reload();
      continue;  // The listeners may have changed.
    }
    if (watched[1].revents != 0) clients_->reap();
    for (std::size_t i = 0; i < open.size(); ++i) {
      if (watched[2 + i].revents != 0) accept(*open[i]);
    }
  }
  notify_stopping();
  // They may hold the recorder, which is to end here.
  metrics_.reset();
  otlp_.reset();
  service_->shut_down();
}

}  // namespace gpuprof::server
