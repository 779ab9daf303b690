#include "daemon/service/connection.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include "lib/base/text.h"
#include "lib/control/status.h"
#include "proto/control.grpc.pb.h"

namespace gpuprof::service {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
constexpr int kMaxThreads = 8;
constexpr auto kShutdownGrace = std::chrono::seconds(3);

class Handlers final : public v1::Control::Service {
 public:
  Handlers(service::Service& service, const Caller& caller)
      : service_(service), caller_(caller) {}

  grpc::Status Capture(grpc::ServerContext* context,
                       const v1::CaptureRequest* request,
                       grpc::ServerWriter<v1::CaptureEvent>* writer) override {
    return guarded(*context, [&] {
      service_.capture(caller_, *request, stream(*context, *writer));
    });
  }

  grpc::Status Dump(grpc::ServerContext* context,
                    const v1::DumpRequest* request,
                    grpc::ServerWriter<v1::CaptureEvent>* writer) override {
    return guarded(*context, [&] {
      service_.dump(caller_, *request, stream(*context, *writer));
    });
  }

  grpc::Status StopCapture(grpc::ServerContext* context,
                           const v1::StopCaptureRequest* request,
                           v1::StopCaptureResponse* /*response*/) override {
    return guarded(*context, [&] {
      service_.stop_capture(caller_, request->capture_id());
    });
  }

  grpc::Status ListProcesses(grpc::ServerContext* context,
                             const v1::ListProcessesRequest* /*request*/,
                             v1::ListProcessesResponse* response) override {
    return guarded(*context, [&] {
      *response = service::Service::list_processes(caller_);
    });
  }

  grpc::Status Diagnose(grpc::ServerContext* context,
                        const v1::DiagnoseRequest* request,
                        v1::DiagnoseResponse* response) override {
    return guarded(*context, [&] {
      *response = service::Service::diagnose(caller_, request->pid());
    });
  }

 private:
  static EventStream stream(grpc::ServerContext& context,
                            grpc::ServerWriter<v1::CaptureEvent>& writer) {
    return {.send =
                [&writer](const v1::CaptureEvent& event) {
                  return writer.Write(event);
                },
            .is_cancelled = [&context] { return context.IsCancelled(); }};
  }

  grpc::Status guarded(grpc::ServerContext& context,
                       const std::function<void()>& call) const {
    // Metadata is limited to 8 KiB in all.
    constexpr std::size_t kLongestMessage = 2000;
    try {
      call();
      return grpc::Status::OK;
    } catch (const Error& error) {
      spdlog::info("failed for uid {}: {}", caller_.uid,
                   printable(error.cause()));
      context.AddTrailingMetadata(control::kFixKey, error.fix());
      return {control::to_status_code(error.code()),
              valid_utf8(error.cause().substr(0, kLongestMessage))};
    } catch (const std::exception& exception) {
      spdlog::error("internal error: {}", exception.what());
      return {grpc::StatusCode::INTERNAL, exception.what()};
    }
  }

  service::Service& service_;
  const Caller caller_;
};

}  // namespace

struct Connection::Server {
  Handlers handlers;
  std::unique_ptr<grpc::Server> grpc = nullptr;

  Server(Service& service, const Caller& caller) : handlers(service, caller) {}
};

Connection::Connection(Service& service, const Caller& caller, os::Fd socket)
    : server_(std::make_unique<Server>(service, caller)) {
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kMaxThreads);
  grpc::ServerBuilder builder;
  builder.RegisterService(&server_->handlers)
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
