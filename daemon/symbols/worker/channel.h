#pragma once

#include <google/protobuf/message_lite.h>

#include <functional>
#include <span>
#include <vector>

#include "daemon/symbols/worker/worker_error.h"
#include "lib/os/file.h"

namespace gpuprof::symbols::worker {

// What came with a message.
struct Attachments {
  std::vector<os::Fd> files;
  std::vector<std::byte> payload;
  std::size_t message_bytes = 0;  // The size of the message itself.

  // Closed if there is none.
  os::Fd take_file() {
    return files.empty() ? os::Fd() : std::move(files.front());
  }
};

// Protobuf messages over a Unix stream socket. Each may come with descriptors,
// and with a payload of raw bytes. One thread uses it. Calls throw WorkerError.
class Channel {
 public:
  using Message = google::protobuf::MessageLite;

  static constexpr std::size_t kMaxBytes = 32 << 20;  // With the payload.
  static constexpr std::size_t kMaxFiles = 16;

  // Waits until a socket has the poll() events, or throws.
  using Wait = std::function<void(int socket, short events)>;

  // Without `wait`, calls block.
  explicit Channel(os::Fd socket, Wait wait = {})
      : socket_(std::move(socket)), wait_(std::move(wait)) {}

  // Closed files are left out. The pieces of `payload`, of which there may be a
  // thousand, go to the kernel without a copy and arrive as one.
  //
  // Returns quietly if the other end has gone, so that receive() can still read
  // why it went.
  void send(const Message& message, std::span<const os::Fd> files = {},
            std::span<const std::span<const std::byte>> payload = {});

  Attachments receive(Message& message);

 private:
  int flags() const;
  void read(std::span<std::byte> into, std::vector<os::Fd>& files);

  os::Fd socket_;
  Wait wait_;
};

}  // namespace gpuprof::symbols::worker
