// A second kind of worker, for debuginfod. It has the network, but all that it
// gets of a target is build ids. So the one that parses needs none.
#pragma once

#include "daemon/native/worker/channel.h"
#include "daemon/native/worker/confinement.h"

namespace gpuprof::native::worker {

// Until the daemon hangs up or no server can be reached, which throws Broken.
void serve_downloads(Channel& channel, Identity identity, Message& role);

}  // namespace gpuprof::native::worker
