#include "daemon/server/listener.h"

#include <fmt/core.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>
#include <list>
#include <thread>

#include "daemon/service/connection.h"
#include "lib/base/text.h"
#include "lib/control/socket.h"

namespace gpuprof::service {
namespace {

constexpr int kMaxConnectionsPerUser = 64;

struct Client {
  uid_t uid = 0;
  std::atomic<bool> done = false;
  std::jthread thread;
};

// Waits for `fd` to have one of `events` or to hang up. False if `quit` came
// first.
bool await(int fd, short events, int quit) {
  std::array<pollfd, 2> watched = {{{fd, events, 0}, {quit, POLLIN, 0}}};
  while (::poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) {
  }
  return watched[1].revents == 0;
}

void serve_client(Service& service, const Caller& caller, os::Fd socket,
                  const os::Event& closing) {
  try {
    const os::Fd watched = socket.duplicate();
    const Connection connection(service, caller, std::move(socket));
    await(watched.get(), POLLRDHUP, closing.fd());
  } catch (const std::exception& exception) {
    spdlog::error("cannot serve uid {}: {}", caller.uid, exception.what());
  }
}

}  // namespace

Listener::Listener(std::string path) : path_(std::move(path)) {
  const sockaddr_un address = control::socket_address(path_);
  if (control::connect_to(path_)) {
    throw Error(ErrorCode::kBusy,
                fmt::format("another daemon is listening on {}", path_),
                "stop it, or pass another --socket");
  }
  // Left by a daemon that was killed.
  struct stat status {};
  if (errno == ECONNREFUSED && ::lstat(path_.c_str(), &status) == 0 &&
      S_ISSOCK(status.st_mode)) {
    ::unlink(path_.c_str());
  }

  socket_ =
      os::Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Not chmod(), which would follow a link that took the socket's place.
  const mode_t mask = ::umask(0111);
  const bool bound =
      ::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address),
             sizeof address) == 0;
  ::umask(mask);
  if (!bound || ::listen(socket_.get(), SOMAXCONN) != 0) {
    throw Error(
        ErrorCode::kFailed,
        fmt::format("cannot listen on {}: {}", path_, errno_text(errno)),
        "run gpuprofd as root, or pass --socket with a free path that you can "
        "write");
  }
}

Listener::~Listener() { ::unlink(path_.c_str()); }

void Listener::serve(Service& service, int quit) {
  os::Event closing;
  std::list<Client> clients;
  while (await(socket_.get(), POLLIN, quit)) {
    clients.remove_if([](const Client& client) { return client.done.load(); });
    os::Fd socket(::accept4(socket_.get(), nullptr, nullptr,
                            SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && (errno == EMFILE || errno == ENFILE)) {
      os::wait_readable(quit, 100 * kMillisecond);
    }
    const auto caller = socket ? Caller::of_socket(socket.get()) : std::nullopt;
    if (!caller) continue;
    if (std::ranges::count(clients, caller->uid, &Client::uid) >=
        kMaxConnectionsPerUser) {
      spdlog::warn("uid {} has too many connections", caller->uid);
      continue;
    }

    Client& client = clients.emplace_back();
    client.uid = caller->uid;
    try {
      client.thread =
          std::jthread([&, caller = *caller, socket = std::move(socket),
                        &done = client.done]() mutable {
            serve_client(service, caller, std::move(socket), closing);
            done = true;
          });
    } catch (const std::system_error& error) {
      spdlog::error("cannot serve uid {}: {}", caller->uid, error.what());
      clients.pop_back();
    }
  }
  service.shut_down();
  closing.set();
}

}  // namespace gpuprof::service
