#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/os/clock.h"
#include "proto/control.pb.h"

namespace gpuprof::cli {

struct DaemonOptions {
  // Empty: the default socket if a daemon is there, else none.
  std::string socket;
  bool no_daemon = false;
};

// The contents of PEM files.
struct Credentials {
  std::string authority;
  std::string certificate;
  std::string key;
};

struct RemoteDaemon {
  std::string address;  // As gRPC names it, such as "ipv4:10.0.0.5:1779".
  std::string name;     // What its certificate must say.
  Nanos timeout = 0;    // For each call that is no stream.
};

// The control service: a daemon's, or the same one hosted in this process.
// Every call throws Error, with kUnavailable if the connection is at fault.
class Client {
 public:
  // Called for each event. If it throws, the call is cancelled.
  using OnEvent = std::function<void(const v1::CaptureEvent&)>;

  explicit Client(const DaemonOptions& options);
  Client(const RemoteDaemon& daemon, const Credentials& credentials);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Empty unless it is a daemon on this host.
  const std::string& socket() const { return socket_; }

  void capture(const v1::CaptureRequest& request, const OnEvent& on_event);
  void dump(const v1::DumpRequest& request, const OnEvent& on_event);
  void recall(const v1::RecallRequest& request, const OnEvent& on_event);
  void fetch(const std::string& id, std::uint64_t offset,
             const OnEvent& on_event);
  v1::ListProcessesResponse list_processes();
  v1::ListCapturesResponse list_captures();
  v1::ListIncidentsResponse list_incidents();
  v1::DiagnoseResponse diagnose(int pid);
  v1::ReadClockResponse read_clock();
  void stop(const std::string& id);
  void remove(const std::string& id);

  // These two are safe from any thread, and never throw.
  void stop_capture(const std::string& id);  // It may have ended already.
  void cancel_streams();                     // Also those that begin later.

 private:
  struct Channel;

  std::string socket_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace gpuprof::cli
