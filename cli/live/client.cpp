#include "cli/live/client.h"

#include <fmt/core.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "daemon/service/connection.h"
#include "lib/base/text.h"
#include "lib/control/socket.h"
#include "lib/control/status.h"
#include "proto/control.grpc.pb.h"

namespace gpuprof::cli {
namespace {

constexpr auto kStopTimeout = std::chrono::seconds(2);

void check(const grpc::Status& status, const grpc::ClientContext& context,
           const std::string& socket) {
  if (status.ok()) return;
  const auto& metadata = context.GetServerTrailingMetadata();
  if (const auto fix = metadata.find(control::kFixKey); fix != metadata.end()) {
    throw Error(status.error_code() == grpc::StatusCode::INVALID_ARGUMENT
                    ? ErrorCode::kUsage
                    : ErrorCode::kFailed,
                status.error_message(),
                {fix->second.data(), fix->second.size()});
  }
  if (socket.empty()) {
    throw Error(ErrorCode::kFailed,
                "internal error: " + status.error_message());
  }
  throw Error(
      ErrorCode::kUnavailable,
      fmt::format("lost gpuprofd at {}: {}", socket, status.error_message()),
      "see the daemon's log, or pass --no-daemon");
}

void read_events(grpc::ClientContext& context,
                 grpc::ClientReader<v1::CaptureEvent>& reader,
                 const Client::OnEvent& on_event, const std::string& socket) {
  v1::CaptureEvent event;
  try {
    while (reader.Read(&event)) on_event(event);
  } catch (...) {
    context.TryCancel();
    reader.Finish();
    throw;
  }
  check(reader.Finish(), context, socket);
}

}  // namespace

struct Client::Channel {
  std::optional<service::Service> service;
  std::optional<service::Connection> connection;
  std::unique_ptr<v1::Control::Stub> stub;

  os::Fd host_service() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
                     ends.data()) != 0) {
      throw Error(ErrorCode::kFailed,
                  "cannot create a socket: " + errno_text(errno));
    }
    os::Fd ours(ends[0]);
    spdlog::set_level(spdlog::level::off);
    os::raise_descriptor_limit();
    connection.emplace(service.emplace(""), service::Caller::self(),
                       os::Fd(ends[1]));
    return ours;
  }
};

Client::Client(const DaemonOptions& options)
    : channel_(std::make_unique<Channel>()) {
  os::Fd socket;
  if (!options.no_daemon) {
    const std::string path = options.socket.empty()
                                 ? std::string(control::kDefaultSocket)
                                 : options.socket;
    socket = control::connect_to(path);
    if (socket) socket_ = path;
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

Client::~Client() = default;

void Client::capture(const v1::CaptureRequest& request,
                     const OnEvent& on_event) {
  grpc::ClientContext context;
  read_events(context, *channel_->stub->Capture(&context, request), on_event,
              socket_);
}

void Client::dump(const v1::DumpRequest& request, const OnEvent& on_event) {
  grpc::ClientContext context;
  read_events(context, *channel_->stub->Dump(&context, request), on_event,
              socket_);
}

v1::ListProcessesResponse Client::list_processes() {
  grpc::ClientContext context;
  v1::ListProcessesResponse response;
  check(channel_->stub->ListProcesses(&context, {}, &response), context,
        socket_);
  return response;
}

v1::DiagnoseResponse Client::diagnose(int pid) {
  grpc::ClientContext context;
  v1::DiagnoseRequest request;
  request.set_pid(pid);
  v1::DiagnoseResponse response;
  check(channel_->stub->Diagnose(&context, request, &response), context,
        socket_);
  return response;
}

void Client::stop_capture(const std::string& id) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kStopTimeout);
  v1::StopCaptureRequest request;
  request.set_capture_id(id);
  v1::StopCaptureResponse response;
  channel_->stub->StopCapture(&context, request, &response);
}

}  // namespace gpuprof::cli
