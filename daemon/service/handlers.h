// Carries the control service over gRPC.
#pragma once

#include <functional>
#include <memory>

#include "daemon/service/service.h"

namespace grpc {
class ServerContext;
class Service;
}  // namespace grpc

namespace gpuprof::service {

// Who makes a call. Throws Error to refuse it.
using Identify = std::function<Caller(grpc::ServerContext&)>;

std::unique_ptr<grpc::Service> make_handlers(Service& service,
                                             Identify identify);

}  // namespace gpuprof::service
