#pragma once

#include <memory>

#include "daemon/service/handlers.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace gpuprof::service {

// Serves gRPC to one caller over one connected socket.
//
// gRPC tells a handler only its peer's descriptor number, which another user's
// connection may have taken over by then. With a server for each connection,
// there is nothing to look up. One thread owns the object, and the calls run on
// gRPC's threads.
class Connection {
 public:
  Connection(Service& service, const Caller& caller, os::Fd socket);
  // `extend` may add options, and services that outlive this.
  Connection(Service& service, Identify identify, os::Fd socket,
             const std::function<void(grpc::ServerBuilder&)>& extend);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  // Gives running calls a moment to finish, then cancels them.
  ~Connection();

 private:
  struct Server;
  std::unique_ptr<Server> server_;
};

}  // namespace gpuprof::service
