#include "daemon/server/introspection.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include "daemon/server/health.grpc.pb.h"

namespace gpuprof::server {
namespace {

using Request = grpc::health::v1::HealthCheckRequest;
using Response = grpc::health::v1::HealthCheckResponse;

class Health final : public grpc::health::v1::Health::Service {
 public:
  explicit Health(const os::Event& stopping) : stopping_(stopping) {}

  grpc::Status Check(grpc::ServerContext* /*context*/, const Request* request,
                     Response* response) override {
    *response = state_of(request->service());
    if (response->status() != Response::SERVICE_UNKNOWN) return {};
    return {grpc::StatusCode::NOT_FOUND, "there is no such service"};
  }

  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override {
    writer->Write(state_of(request->service()));
    while (!stopping_.wait(kSecond)) {
      if (context->IsCancelled()) return grpc::Status::CANCELLED;
    }
    writer->Write(state_of(request->service()));
    return {};
  }

 private:
  Response state_of(const std::string& service) const {
    Response state;
    if (!service.empty() && service != "gpuprof.v1.Control") {
      state.set_status(Response::SERVICE_UNKNOWN);
    } else {
      state.set_status(stopping_.wait(0) ? Response::NOT_SERVING
                                         : Response::SERVING);
    }
    return state;
  }

  const os::Event& stopping_;
};

class NoPlugins final : public grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>*
                         plugins) override {
    plugins->clear();
  }
};

}  // namespace

Introspection::Introspection(os::Event& stopping)
    : stopping_(stopping), health_(std::make_unique<Health>(stopping_)) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

Introspection::~Introspection() = default;

void Introspection::offer(grpc::ServerBuilder& builder) {
  builder.RegisterService(health_.get());
}

void Introspection::withhold(grpc::ServerBuilder& builder) {
  builder.SetOption(std::make_unique<NoPlugins>());
}

}  // namespace gpuprof::server
