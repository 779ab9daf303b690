#pragma once

#include "daemon/symbols/worker/channel.h"
#include "daemon/symbols/worker/entry.h"
#include "proto/worker.pb.h"

namespace gpuprof::symbols::worker {

// The worker is alive, so a new one would probably take as long.
struct WorkerTimeout : WorkerError {
  WorkerTimeout() : WorkerError("took too long") {}
};

// `user` is a name or a number. Throws WorkerError if there is no such user, or
// it is root.
wire::User worker_user(const std::string& user);

// A worker, as the daemon sees it. Create, use and destroy it on one thread:
// the kernel kills the worker when that thread ends, as does the destructor.
// Every call throws WorkerError.
class WorkerProcess {
 public:
  // `flag` tells this program's main() which worker to be.
  explicit WorkerProcess(const char* flag = kWorkerFlag)
      : channel_(start(flag), [this](int fd, short on) { wait(fd, on); }) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // Sending and receiving throw WorkerTimeout from then on.
  void set_deadline(Nanos time) { deadline_ = time; }
  Nanos deadline() const { return deadline_; }

  void send(const wire::ToWorker& message, std::span<const os::Fd> files = {},
            std::span<const std::span<const std::byte>> payload = {}) {
    channel_.send(message, files, payload);
  }
  // A `failure` is thrown, not returned.
  Attachments receive(wire::FromWorker& message);
  // For another worker's messages.
  Channel& channel() { return channel_; }

 private:
  os::Fd start(const char* flag);
  void wait(int socket, short events) const;

  pid_t pid_ = 0;
  Nanos deadline_ = 0;
  Channel channel_;
};

}  // namespace gpuprof::symbols::worker
