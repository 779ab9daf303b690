#include "cli/client/client.h"

#include <fmt/core.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>

#include <mutex>

#include "daemon/service/connection.h"
#include "lib/base/text.h"
#include "lib/control/socket.h"
#include "lib/control/status.h"
#include "lib/os/descriptors.h"
#include "proto/control.grpc.pb.h"

namespace gpuprof::cli {
namespace {

constexpr Nanos kStopTimeout = 2 * kSecond;

using Stub = v1::Control::Stub;

ErrorCode code_of(grpc::StatusCode code) {
  if (code == grpc::StatusCode::INVALID_ARGUMENT) return ErrorCode::kUsage;
  return code == grpc::StatusCode::NOT_FOUND ? ErrorCode::kNotFound
                                             : ErrorCode::kFailed;
}

// gRPC tells little about a connection that failed, and only in words.
Error remote_error(const grpc::Status& status) {
  const std::string& message = status.error_message();
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED) {
    return {ErrorCode::kUnavailable, "no answer in time",
            "check the host and its gpuprofd, or pass a longer --timeout"};
  }
  if (message.find("refused") != message.npos) {
    return {ErrorCode::kUnavailable, "nothing listens on that port",
            "start gpuprofd there with TCP enabled, or pass --port"};
  }
  const std::size_t detail = message.rfind("UNKNOWN: ");
  return {ErrorCode::kUnavailable,
          "the connection failed: " +
              (detail == message.npos ? message : message.substr(detail + 9)),
          "check that the host is up, that its certificate names it, and that "
          "yours is valid and from the same authority; its log tells more"};
}

}  // namespace

struct Client::Channel {
  std::optional<service::Service> service;
  std::optional<service::Connection> connection;
  std::unique_ptr<Stub> stub;
  std::string socket;
  Nanos timeout = 0;  // Zero unless it is remote.

  std::mutex mutex;
  grpc::ClientContext* stream = nullptr;
  bool cancelled = false;

  void check(const grpc::Status& status,
             const grpc::ClientContext& context) const {
    if (status.ok()) return;
    const auto& metadata = context.GetServerTrailingMetadata();
    if (const auto fix = metadata.find(control::kFixKey);
        fix != metadata.end()) {
      throw Error(code_of(status.error_code()), status.error_message(),
                  {fix->second.data(), fix->second.size()});
    }
    if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
      throw Error(
          ErrorCode::kUnsupported,
          "gpuprofd is of another version, which lacks a call that this needs",
          "install gpuprof " GPUPROF_VERSION " there, and restart gpuprofd");
    }
    if (timeout > 0) throw remote_error(status);
    if (socket.empty()) {
      throw Error(ErrorCode::kFailed,
                  "internal error: " + status.error_message());
    }
    throw Error(
        ErrorCode::kUnavailable,
        fmt::format("lost gpuprofd at {}: {}", socket, status.error_message()),
        "see the daemon's log, or pass --no-daemon");
  }

  template <typename Request, typename Response>
  Response call(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                             const Request&, Response*),
                const Request& request, Nanos limit) const {
    grpc::ClientContext context;
    if (limit > 0) {
      context.set_deadline(std::chrono::system_clock::now() +
                           std::chrono::nanoseconds(limit));
    }
    Response response;
    check((*stub.*method)(&context, request, &response), context);
    return response;
  }

  void watch(grpc::ClientContext* context) {
    const std::lock_guard lock(mutex);
    stream = context;
    if (stream != nullptr && cancelled) stream->TryCancel();
  }

  template <typename Method, typename Request>
  void read(Method method, const Request& request, const OnEvent& on_event) {
    grpc::ClientContext context;
    watch(&context);
    const auto reader = (*stub.*method)(&context, request);
    v1::CaptureEvent event;
    try {
      while (reader->Read(&event)) on_event(event);
    } catch (...) {
      watch(nullptr);
      context.TryCancel();
      reader->Finish();
      throw;
    }
    watch(nullptr);
    check(reader->Finish(), context);
  }

  os::Fd host_service() {
    std::array<os::Fd, 2> ends = os::socket_pair_for_connection();
    spdlog::set_level(spdlog::level::off);
    connection.emplace(service.emplace(""), service::Caller::self(),
                       std::move(ends[1]));
    return std::move(ends[0]);
  }
};

Client::Client(const DaemonOptions& options)
    : channel_(std::make_unique<Channel>()) {
  os::raise_descriptor_limit();
  os::Fd socket;
  if (!options.no_daemon) {
    const std::string path = options.socket.empty()
                                 ? std::string(control::kDefaultSocket)
                                 : options.socket;
    socket = control::connect_to(path);
    if (socket) socket_ = channel_->socket = path;
    if (!socket && !options.socket.empty()) {
      throw Error(
          ErrorCode::kUnavailable,
          fmt::format("cannot reach gpuprofd at {}: {}", path,
                      errno_text(errno)),
          "start gpuprofd with the same --socket, or pass --no-daemon instead");
    }
  }
  if (!socket) socket = channel_->host_service();
  channel_->stub = v1::Control::NewStub(
      grpc::CreateInsecureChannelFromFd("gpuprofd", socket.release()));
}

Client::Client(const RemoteDaemon& daemon, const Credentials& credentials)
    : channel_(std::make_unique<Channel>()) {
  // Silence gRPC's log, which would print a line for each failed handshake.
  if (std::getenv("GRPC_VERBOSITY") == nullptr) {
    gpr_set_log_function([](gpr_log_func_args*) {});
  }
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(daemon.name);
  // Ignore http_proxy: it is meant for hosts outside the cluster.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  channel_->timeout = daemon.timeout;
  channel_->stub = v1::Control::NewStub(grpc::CreateCustomChannel(
      daemon.address,
      grpc::SslCredentials(
          {credentials.authority, credentials.key, credentials.certificate}),
      arguments));
}

Client::~Client() = default;

void Client::capture(const v1::CaptureRequest& request,
                     const OnEvent& on_event) {
  channel_->read(&Stub::Capture, request, on_event);
}

void Client::dump(const v1::DumpRequest& request, const OnEvent& on_event) {
  channel_->read(&Stub::Dump, request, on_event);
}

void Client::recall(const v1::RecallRequest& request, const OnEvent& on_event) {
  channel_->read(&Stub::Recall, request, on_event);
}

void Client::fetch(const std::string& id, std::uint64_t offset,
                   const OnEvent& on_event) {
  v1::FetchCaptureRequest request;
  request.set_capture_id(id);
  request.set_offset(offset);
  channel_->read(&Stub::FetchCapture, request, on_event);
}

v1::ListProcessesResponse Client::list_processes() {
  return channel_->call(&Stub::ListProcesses, {}, channel_->timeout);
}

v1::ListCapturesResponse Client::list_captures() {
  return channel_->call(&Stub::ListCaptures, {}, channel_->timeout);
}

v1::ListIncidentsResponse Client::list_incidents() {
  return channel_->call(&Stub::ListIncidents, {}, channel_->timeout);
}

v1::DiagnoseResponse Client::diagnose(int pid) {
  v1::DiagnoseRequest request;
  request.set_pid(pid);
  return channel_->call(&Stub::Diagnose, request, channel_->timeout);
}

v1::ReadClockResponse Client::read_clock() {
  return channel_->call(&Stub::ReadClock, {}, channel_->timeout);
}

void Client::stop(const std::string& id) {
  v1::StopCaptureRequest request;
  request.set_capture_id(id);
  channel_->call(&Stub::StopCapture, request, kStopTimeout);
}

void Client::remove(const std::string& id) {
  v1::DeleteCaptureRequest request;
  request.set_capture_id(id);
  channel_->call(&Stub::DeleteCapture, request, channel_->timeout);
}

void Client::stop_capture(const std::string& id) {
  try {
    stop(id);
  } catch (const Error&) {
    // Any failure that matters also ends the capture's stream, which reports
    // it.
  }
}

void Client::cancel_streams() {
  const std::lock_guard lock(channel_->mutex);
  channel_->cancelled = true;
  if (channel_->stream != nullptr) channel_->stream->TryCancel();
}

}  // namespace gpuprof::cli
