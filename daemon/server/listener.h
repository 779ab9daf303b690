#pragma once

#include <string>

#include "daemon/server/config/config.h"

namespace gpuprof::server {

// A listening socket. Anyone may connect; what they may do is decided later.
// It belongs to the main thread.
class Listener {
 public:
  struct Accepted {
    os::Fd socket;        // Closed on failure, with errno set.
    std::string address;  // The peer's, over TCP.
  };

  // Each throws Error if the address is unusable or taken.
  explicit Listener(const std::string& path);
  explicit Listener(const Endpoint& endpoint);
  // One that systemd has opened, and keeps.
  explicit Listener(os::Fd inherited);

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int fd() const { return socket_.get(); }
  bool is_tcp() const;
  std::string address() const;
  Accepted accept() const;

 private:
  os::Fd socket_;
  std::string own_path_;  // To be removed.
};

}  // namespace gpuprof::server
