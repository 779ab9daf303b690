// A second kind of worker, for debuginfod. It has the network, but all that it
// gets of a target is build ids. So the one that parses needs none.
#pragma once

#include "daemon/symbols/worker/channel.h"
#include "daemon/symbols/worker/confinement.h"

namespace gpuprof::symbols::worker {

// Until the daemon hangs up or no server can be reached, which throws Broken.
void serve_downloads(Channel& channel, Identity identity, Message& role);

}  // namespace gpuprof::symbols::worker
