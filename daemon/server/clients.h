#pragma once

#include <list>
#include <thread>

#include "daemon/server/policy.h"
#include "daemon/service/service.h"

namespace gpuprof::server {

// The open connections, each with a thread of its own. The object belongs to
// the main thread.
class Clients {
 public:
  Clients(service::Service& service, const CurrentPolicy& policy)
      : service_(service), policy_(policy) {}
  Clients(const Clients&) = delete;
  Clients& operator=(const Clients&) = delete;
  // Gives running calls a moment to finish.
  ~Clients();

  void add_local(os::Fd socket);
  void add_remote(os::Fd socket, const std::string& address);

  // Becomes readable when there is something for reap() to free.
  int finished() const { return finished_.fd(); }
  void reap();

 private:
  struct Client {
    // Whose limit it counts against. Empty during a handshake.
    std::string owner;
    bool evicted = false;
    bool done = false;
    os::Event dismissed;
    std::jthread thread;
  };
  using Task = std::function<void(Client&, os::Fd)>;

  void start(std::string owner, os::Fd socket, Task task);
  void serve_local(Client& client, os::Fd socket,
                   const service::Caller& caller);
  void serve_remote(Client& client, os::Fd socket, const std::string& address);
  void make_room_for_handshake();
  // These two need the lock.
  bool has_room(const std::string& owner);
  void log_refusal(std::string_view who, std::string_view reason);

  service::Service& service_;
  const CurrentPolicy& policy_;
  os::Event finished_;
  std::mutex mutex_;
  Nanos refusals_since_ = 0;
  int refusals_ = 0;
  std::list<Client> clients_;
};

}  // namespace gpuprof::server
