// gRPC's health and reflection services.
#pragma once

#include <memory>

#include "lib/os/file.h"

namespace grpc {
class ServerBuilder;
class Service;
}  // namespace grpc

namespace gpuprof::server {

// The services of one connection, which they must outlive. The object belongs
// to that connection's thread.
class Introspection {
 public:
  // `stopping` is the connection's, and must outlive this.
  explicit Introspection(os::Event& stopping);
  ~Introspection();

  void offer(grpc::ServerBuilder& builder);
  // Reflection is in every server unless it is taken out.
  static void withhold(grpc::ServerBuilder& builder);

  // Tells those who watch the health that the connection is about to end.
  void stop_serving() { stopping_.set(); }

 private:
  os::Event& stopping_;
  std::unique_ptr<grpc::Service> health_;
};

}  // namespace gpuprof::server
