#include "daemon/incidents/worker/tasks.h"

#include <sys/prctl.h>

#include <sstream>

#include "daemon/incidents/worker/command.h"
#include "daemon/symbols/worker/channel.h"
#include "daemon/symbols/worker/confinement.h"
#include "lib/os/scheduling.h"
#include "lib/report/export/writers.h"
#include "lib/report/incidents/incident.h"

namespace gpuprof::incidents {
namespace {

wire::Reply perform(const wire::Request& request, const os::Fd& input) {
  wire::Reply reply;
  if (::chdir("/") != 0) {
    throw Error(ErrorCode::kFailed, "the worker has no directory");
  }
  const bool runs_command = request.task() == wire::Request::RUN_COMMAND;
  std::istringstream capture(
      runs_command ? "" : os::read_file(os::path_of(input.get())).value_or(""));
  if (request.has_uid()) {
    symbols::worker::drop_privileges({request.uid(), request.gid()});
  } else {
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0,
            0);  // A filter of system calls needs that.
  }
  if (runs_command) {
    run_command(request.command(), input, request.timeout_ns());
    return reply;
  }
  os::run_in_background();
  symbols::worker::restrict_system_calls();
  const bool exports = request.task() == wire::Request::EXPORT_OTLP;
  const profile::Profile profile =
      profile::load_profile(capture, "the capture", {.timeline = !exports});
  const analysis::View view(profile, {});
  if (exports) {
    report::Output output(reply.mutable_result());
    report::write_otlp(view, {}, output);
    output.flush();
  } else {
    const analysis::Diagnosis diagnosis = diagnose(view);
    reply.set_is_confirmed(diagnosis.alarms.is_confirmed);
    reply.set_result(report::to_incident(view, diagnosis).SerializeAsString());
  }
  return reply;
}

}  // namespace

void serve_one_task() {
  ::prctl(PR_SET_NAME, "gpuprofd-task");
  symbols::worker::Channel channel{os::Fd(STDIN_FILENO)};
  wire::Reply reply;
  try {
    wire::Request request;
    const os::Fd input = channel.receive(request).take_file();
    reply = perform(request, input);
  } catch (const std::exception& failure) {
    reply.set_failure(failure.what());
  }
  try {
    channel.send(reply);
  } catch (const symbols::worker::WorkerError&) {
    // The recorder learns of it as the channel closes.
  }
}

}  // namespace gpuprof::incidents
