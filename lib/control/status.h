// How an Error crosses gRPC.
#pragma once

#include <grpcpp/support/status_code_enum.h>

#include "lib/base/error.h"

namespace gpuprof::control {

inline constexpr const char* kFixKey = "gpuprof-fix-bin";

constexpr grpc::StatusCode to_status_code(ErrorCode code) {
  switch (code) {
    case ErrorCode::kUsage:
      return grpc::StatusCode::INVALID_ARGUMENT;
    case ErrorCode::kNotFound:
      return grpc::StatusCode::NOT_FOUND;
    case ErrorCode::kNotPython:
    case ErrorCode::kUnsupported:
      return grpc::StatusCode::FAILED_PRECONDITION;
    case ErrorCode::kDenied:
      return grpc::StatusCode::PERMISSION_DENIED;
    case ErrorCode::kBusy:
      return grpc::StatusCode::RESOURCE_EXHAUSTED;
    case ErrorCode::kUnavailable:
      return grpc::StatusCode::UNAVAILABLE;
    case ErrorCode::kFailed:
      break;
  }
  return grpc::StatusCode::ABORTED;
}

}  // namespace gpuprof::control
