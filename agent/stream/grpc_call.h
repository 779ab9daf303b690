#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/process/private_fd.h"
#include "lib/os/clock.h"

struct nghttp2_session;

namespace gpuprof::agent {

// The serving end of one streaming gRPC call, over a connection of its own. It
// never blocks, and HTTP/2's flow control decides how fast it sends. It belongs
// to the agent's thread.
class GrpcCall {
 public:
  enum Status { kOk = 0, kDenied = 7, kUnimplemented = 12 };

  GrpcCall(PrivateFd connection, std::string method);
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;
  ~GrpcCall();

  // Reads and writes for this long, or until one of the getters below changes.
  void exchange(Nanos timeout);

  std::optional<std::string> take_message();
  bool caller_has_finished() const { return caller_finished_; }
  bool is_over() const { return over_; }  // Completed, cancelled or broken.
  bool is_connected() const { return connected_; }
  bool has_unsent() const { return sent_ < output_.size(); }

  // `write` appends one message to its argument.
  void send(const std::function<void(std::string&)>& write);
  void finish(Status status);

 private:
  struct Callbacks;

  void receive();
  void disconnect() {
    connected_ = false;
    over_ = true;
  }

  PrivateFd connection_;
  int socket_ = -1;
  std::string method_;
  nghttp2_session* session_ = nullptr;
  int stream_ = 0;
  bool method_matches_ = false;
  bool caller_finished_ = false;
  bool over_ = false;
  bool connected_ = true;
  std::optional<Status> status_;
  std::string input_;
  std::string output_;
  std::size_t sent_ = 0;
};

}  // namespace gpuprof::agent
