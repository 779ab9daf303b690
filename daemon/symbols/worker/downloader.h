// A second kind of worker, which downloads from debuginfod servers. It has the
// network, but sees nothing of a target except build ids. The worker that
// parses a target's files thus needs no network.
#pragma once

#include "daemon/symbols/worker/channel.h"
#include "proto/worker.pb.h"

namespace gpuprof::symbols::worker {

// Until the daemon hangs up or no server can be reached, which throws
// WorkerError.
void serve_downloads(Channel& channel, const wire::StartDownloader& start);

}  // namespace gpuprof::symbols::worker
