#include "daemon/incidents/worker/incident_worker.h"

#include <sys/mman.h>

#include "daemon/incidents/worker/tasks.h"
#include "daemon/symbols/remote/worker_process.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::incidents {
namespace {

constexpr const char* kIncidentWorkerFlag = "--incident-worker";
constexpr Nanos kLongestAnalysis = 60 * kSecond;

wire::Reply ask_worker(wire::Request request, std::string_view input,
                       const std::string& user, Nanos timeout) {
  constexpr std::size_t kLongestFailure = 1024;
  const os::Fd file(::memfd_create("input", MFD_CLOEXEC));
  if (!os::write_all(file.get(), input) ||
      ::lseek(file.get(), 0, SEEK_SET) != 0) {
    throw Error(ErrorCode::kFailed,
                "cannot hand it to a worker: " + errno_text(errno));
  }
  wire::Reply reply;
  try {
    if (!user.empty()) {
      const auto ids = symbols::worker::worker_user(user);
      request.set_uid(ids.uid());
      request.set_gid(ids.gid());
    }
    symbols::worker::WorkerProcess worker(kIncidentWorkerFlag);
    worker.set_deadline(now() + timeout);
    worker.channel().send(request, {&file, 1});
    worker.channel().receive(reply);
  } catch (const symbols::worker::WorkerError& error) {
    throw Error(ErrorCode::kFailed, std::string("the worker ") + error.what());
  }
  if (!reply.failure().empty()) {
    throw Error(ErrorCode::kFailed,
                printable(reply.failure().substr(0, kLongestFailure)));
  }
  return reply;
}

}  // namespace

void enter_worker_if_asked(int argc, char** argv) {
  if (argc != 2 || std::string_view(argv[1]) != kIncidentWorkerFlag) return;
  serve_one_task();
  ::_exit(0);
}

Analysis analyse_in_worker(std::string_view capture, const std::string& user) {
  constexpr std::size_t kLargestAnalysis = 32 << 10;
  const wire::Reply reply = ask_worker({}, capture, user, kLongestAnalysis);
  v1::Incident told;
  if (reply.result().size() > kLargestAnalysis ||
      !told.ParseFromString(reply.result())) {
    throw Error(ErrorCode::kFailed,
                "the worker sent no findings that can be read");
  }
  // It may say nothing of whose the incident is.
  Analysis analysis{reply.is_confirmed(), {}};
  analysis.incident.mutable_findings()->Swap(told.mutable_findings());
  analysis.incident.mutable_changes()->Swap(told.mutable_changes());
  return analysis;
}

std::string export_otlp_in_worker(std::string_view capture,
                                  const std::string& user) {
  wire::Request request;
  request.set_task(wire::Request::EXPORT_OTLP);
  return ask_worker(request, capture, user, kLongestAnalysis).result();
}

void run_in_worker(const std::string& command, std::string_view input,
                   const std::string& user, Nanos timeout) {
  constexpr Nanos kTimeToClearUp = 5 * kSecond;
  wire::Request request;
  request.set_task(wire::Request::RUN_COMMAND);
  request.set_command(command);
  request.set_timeout_ns(timeout);
  ask_worker(request, input, user, timeout + kTimeToClearUp);
}

}  // namespace gpuprof::incidents
