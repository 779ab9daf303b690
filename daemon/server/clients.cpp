#include "daemon/server/clients.h"

#include <fmt/core.h>
#include <grpcpp/server_builder.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "daemon/server/introspection.h"
#include "daemon/server/tls/tls_stream.h"
#include "daemon/service/connection.h"
#include "lib/base/text.h"
#include "lib/os/descriptors.h"

namespace gpuprof::server {
namespace {

constexpr int kMaxConnectionsPerOwner = 64;
constexpr int kMaxHandshakes = 128;

constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;
constexpr int kIdleTimeMs = 300'000;

// Anyone can cause a refusal, and too many lines would make the journal drop
// those that say who captured what.
constexpr int kLoggedRefusals = 30;
constexpr Nanos kRefusalPeriod = 60 * kSecond;

// Waits until `socket` hangs up or an event is set. True if it was `replaced`
// alone.
bool await_end(int socket, int dismissed, int replaced = -1) {
  std::array<pollfd, 3> watched = {
      {{socket, POLLRDHUP, 0}, {dismissed, POLLIN, 0}, {replaced, POLLIN, 0}}};
  while (::poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) {
  }
  return watched[0].revents == 0 && watched[1].revents == 0;
}

std::optional<Rights> find_rights(const Policy& policy, const Chain& chain,
                                  const Policy& admitted_by) {
  try {
    return policy.rights_of(chain, admitted_by);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void watch_for_lost_peer(grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs)
      .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
      .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleTimeMs);
}

// Turns a TLS stream into a plain socket, for as long as it lives.
class Relay {
 public:
  explicit Relay(TlsStream& stream) {
    std::array<os::Fd, 2> ends = os::socket_pair_for_connection();
    plain_ = std::move(ends[0]);
    thread_ = std::jthread(
        [&stream, other = std::move(ends[1])] { stream.relay(other.get()); });
  }
  ~Relay() { ::shutdown(plain_.get(), SHUT_RDWR); }

  const os::Fd& plain() const { return plain_; }

 private:
  os::Fd plain_;
  std::jthread thread_;
};

}  // namespace

Clients::~Clients() {
  for (Client& client : clients_) client.dismissed.set();
  // The threads look at the list, so it stays whole until all have ended.
  for (Client& client : clients_) client.thread.join();
}

void Clients::add_local(os::Fd socket) {
  const auto caller = service::Caller::of_socket(socket.get());
  if (!caller) return;
  std::string owner = fmt::format("uid {}", caller->uid);
  if (const std::scoped_lock lock(mutex_); !has_room(owner)) return;
  start(std::move(owner), std::move(socket),
        [this, caller = *caller](Client& client, os::Fd connected) {
          serve_local(client, std::move(connected), caller);
        });
}

void Clients::add_remote(os::Fd socket, const std::string& address) {
  make_room_for_handshake();
  start("", std::move(socket),
        [this, address](Client& client, os::Fd connected) {
          serve_remote(client, std::move(connected), address);
        });
}

void Clients::reap() {
  eventfd_t count = 0;
  ::eventfd_read(finished_.fd(), &count);
  const std::scoped_lock lock(mutex_);
  clients_.remove_if([](const Client& client) { return client.done; });
}

void Clients::start(std::string owner, os::Fd socket, Task task) {
  const std::scoped_lock lock(mutex_);
  std::list<Client> added(1);
  Client& client = added.front();
  // It outlives a socket that is refused later, so these could pile up.
  if (!os::may_keep(client.dismissed.fd(), os::DescriptorUse::kConnection)) {
    throw os::OutOfDescriptors();
  }
  client.owner = std::move(owner);
  client.thread = std::jthread([this, &client, socket = std::move(socket),
                                task = std::move(task)]() mutable {
    try {
      task(client, std::move(socket));
    } catch (const std::exception& exception) {
      spdlog::error("cannot serve a connection: {}", exception.what());
    }
    const std::scoped_lock ending(mutex_);
    client.done = true;
    finished_.set();
  });
  clients_.splice(clients_.end(), added);
}

void Clients::serve_local(Client& client, os::Fd socket,
                          const service::Caller& caller) {
  Introspection introspection(client.dismissed);
  const service::Connection connection(
      service_,
      [&](grpc::ServerContext&) { return policy_.get()->admit(caller); },
      os::duplicate_for_connection(socket),
      [&](grpc::ServerBuilder& builder) { introspection.offer(builder); });
  await_end(socket.get(), client.dismissed.fd());
  introspection.stop_serving();
}

void Clients::serve_remote(Client& client, os::Fd socket,
                           const std::string& address) {
  const std::shared_ptr<const Policy> first = policy_.get();
  if (!first->tls()) return;
  TlsStream stream(*first->tls(), std::move(socket), client.dismissed.fd());
  try {
    if (!stream.shake_hands()) return;
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    return log_refusal(address, error.cause());
  }

  const Chain& chain = stream.chain();
  const std::string owner =
      fmt::format("certificate '{}'", printable(name_of(chain.front().get())));
  const std::string who = fmt::format("{} from {}", owner, address);
  const std::optional<Rights> rights = find_rights(*first, chain, *first);
  {
    const std::scoped_lock lock(mutex_);
    if (!has_room(owner)) return;
    client.owner = owner;
    // It stays connected, so that each call can tell it why it is refused.
    if (!rights) log_refusal(who, "it is not listed as a client");
  }

  const auto identify = [&](grpc::ServerContext&) {
    const Rights present = policy_.get()->rights_of(chain, *first);
    return service::Caller{.uid = present.uid,
                           .gid = present.gid,
                           .shares_pid_namespace = true,
                           .may_inject = present.inject,
                           .remote = who};
  };
  const Relay relay(stream);
  Introspection introspection(client.dismissed);
  const service::Connection connection(
      service_, identify, os::duplicate_for_connection(relay.plain()),
      [&](grpc::ServerBuilder& builder) {
        watch_for_lost_peer(builder);
        rights ? introspection.offer(builder)
               : Introspection::withhold(builder);
      });
  std::shared_ptr<const Policy> policy = first;
  while (await_end(relay.plain().get(), client.dismissed.fd(),
                   policy->replaced())) {
    policy = policy_.get();
    // Calls that are running were admitted as the user that it was then.
    const std::optional<Rights> present = find_rights(*policy, chain, *first);
    if (present.has_value() != rights.has_value() ||
        (present &&
         (present->uid != rights->uid || present->gid != rights->gid))) {
      spdlog::info("closing the connection of {}: its rights have changed",
                   who);
      break;
    }
  }
  introspection.stop_serving();
}

// The oldest handshake is dropped, so that holding connections open shuts
// nobody out.
void Clients::make_room_for_handshake() {
  const auto is_shaking_hands = [](const Client& client) {
    return client.owner.empty() && !client.evicted && !client.done;
  };
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count_if(clients_, is_shaking_hands) < kMaxHandshakes) {
    return;
  }
  Client& oldest = *std::ranges::find_if(clients_, is_shaking_hands);
  oldest.evicted = true;
  oldest.dismissed.set();
}

bool Clients::has_room(const std::string& owner) {
  const auto open = std::ranges::count_if(clients_, [&](const Client& client) {
    return client.owner == owner && !client.done;
  });
  if (open < kMaxConnectionsPerOwner) return true;
  log_refusal(owner, "it has too many connections");
  return false;
}

void Clients::log_refusal(std::string_view who, std::string_view reason) {
  if (refusals_ == 0 || now() - refusals_since_ > kRefusalPeriod) {
    refusals_since_ = now();
    refusals_ = 0;
  }
  if (++refusals_ <= kLoggedRefusals) {
    spdlog::warn("refused {}: {}", who, reason);
  }
  if (refusals_ == kLoggedRefusals) {
    spdlog::warn("further refusals go unlogged, for up to a minute");
  }
}

}  // namespace gpuprof::server
