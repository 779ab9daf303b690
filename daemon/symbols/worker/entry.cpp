#include "daemon/symbols/worker/entry.h"

#include <sys/prctl.h>

#include "daemon/symbols/worker/confinement.h"
#include "daemon/symbols/worker/downloader.h"
#include "daemon/symbols/worker/responder.h"

namespace gpuprof::symbols::worker {
namespace {

bool has_entry = false;

void serve_symbols(Channel& channel, const wire::StartSymbolizer& start) {
  if (::chdir("/") != 0) {
    throw WorkerError("cannot leave the daemon's directory");
  }
  drop_privileges({start.user().uid(), start.user().gid()});
  restrict_system_calls();
  Responder(channel, start.may_download()).run();
}

void serve(Channel& channel) {
  wire::ToWorker first;
  channel.receive(first);
  if (first.has_start_downloader()) {
    ::prctl(PR_SET_NAME, "gpuprofd-fetch");
    return serve_downloads(channel, first.start_downloader());
  }
  if (!first.has_start_symbolizer()) throw_malformed();
  ::prctl(PR_SET_NAME, "gpuprofd-worker");
  serve_symbols(channel, first.start_symbolizer());
}

void send_failure(Channel& channel, const char* cause) {
  try {
    wire::FromWorker message;
    message.set_failure(cause);
    channel.send(message);
  } catch (const WorkerError&) {
    // The daemon has gone, so there is nobody to tell.
  }
}

}  // namespace

void enter_if_asked(int argc, char** argv) {
  has_entry = true;
  if (argc != 2 || std::string_view(argv[1]) != kWorkerFlag) return;
  Channel channel{os::Fd(STDIN_FILENO)};
  try {
    serve(channel);
  } catch (const std::bad_alloc&) {
    send_failure(channel, "ran out of memory");
  } catch (const std::exception& exception) {
    send_failure(channel, exception.what());
  }
  ::_exit(1);
}

bool can_start() { return has_entry; }

}  // namespace gpuprof::symbols::worker
