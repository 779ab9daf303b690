#include "daemon/service/connection.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/service_type.h>
#include <grpcpp/server_posix.h>

#include "daemon/service/handlers.h"

namespace gpuprof::service {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
constexpr int kMaxThreads = 8;
constexpr auto kShutdownGrace = std::chrono::seconds(3);

}  // namespace

struct Connection::Server {
  std::unique_ptr<grpc::Service> handlers;
  std::unique_ptr<grpc::Server> grpc = nullptr;

  Server(Service& service, const Caller& caller)
      : handlers(make_handlers(
            service, [caller](grpc::ServerContext&) { return caller; })) {}
};

Connection::Connection(Service& service, const Caller& caller, os::Fd socket)
    : server_(std::make_unique<Server>(service, caller)) {
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kMaxThreads);
  grpc::ServerBuilder builder;
  builder.RegisterService(server_->handlers.get())
      .SetMaxReceiveMessageSize(kMaxRequestBytes)
      .SetResourceQuota(quota);
  server_->grpc = builder.BuildAndStart();
  if (!server_->grpc) {
    throw Error(ErrorCode::kFailed, "cannot start a gRPC server");
  }
  grpc::AddInsecureChannelFromFd(server_->grpc.get(), socket.release());
}

Connection::~Connection() {
  server_->grpc->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
}

}  // namespace gpuprof::service
