#include "daemon/service/connection.h"

#include <grpc/grpc.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/service_type.h>
#include <grpcpp/server_posix.h>

#include <mutex>

namespace gpuprof::service {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
// A call takes a thread. Those beyond the threads are refused at once, where
// those beyond the streams would wait in the client.
constexpr int kMaxThreads = 24;
constexpr int kMaxStreams = 64;
constexpr int kShortestPingIntervalMs = 500;
constexpr auto kShutdownGrace = std::chrono::seconds(3);

// gRPC shuts itself down with its last server or channel. If a write has met a
// full socket, that waits up to 10 s for its backup poller. It would hold back
// the CLI's summary, and a daemon's next connection.
void keep_grpc_running() {
  static std::once_flag once;
  std::call_once(once, grpc_init);
}

}  // namespace

struct Connection::Server {
  std::unique_ptr<grpc::Service> handlers;
  std::unique_ptr<grpc::Server> grpc = nullptr;
};

Connection::Connection(Service& service, const Caller& caller, os::Fd socket)
    : Connection(
          service, [caller](grpc::ServerContext&) { return caller; },
          std::move(socket), [](grpc::ServerBuilder&) {}) {}

Connection::Connection(Service& service, Identify identify, os::Fd socket,
                       const std::function<void(grpc::ServerBuilder&)>& extend)
    : server_(std::make_unique<Server>()) {
  keep_grpc_running();
  server_->handlers = make_handlers(service, std::move(identify));
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kMaxThreads);
  grpc::ServerBuilder builder;
  builder.RegisterService(server_->handlers.get())
      .SetMaxReceiveMessageSize(kMaxRequestBytes)
      .SetResourceQuota(quota)
      .AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxStreams)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1)
      .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                          kShortestPingIntervalMs);
  extend(builder);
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
