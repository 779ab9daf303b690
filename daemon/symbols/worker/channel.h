#pragma once

#include <functional>
#include <span>

#include "daemon/symbols/worker/message.h"

namespace gpuprof::symbols::worker {

// Messages over a Unix stream socket.
class Channel {
 public:
  static constexpr std::size_t kMaxBytes = 32 << 20;
  static constexpr std::size_t kMaxFiles = 16;

  // Waits until a socket has the poll() events, or throws.
  using Wait = std::function<void(int socket, short events)>;

  // Without `wait`, calls block.
  explicit Channel(os::Fd socket, Wait wait = {})
      : socket_(std::move(socket)), wait_(std::move(wait)) {}

  // If the other end has gone, it is receive() that tells, after its last
  // words.
  void send(const Message& message);
  Message receive();

 private:
  int flags() const;
  void read(std::span<std::byte> into, std::vector<os::Fd>& files);

  os::Fd socket_;
  Wait wait_;
};

}  // namespace gpuprof::symbols::worker
