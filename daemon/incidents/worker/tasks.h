// The incident worker's own end.
#pragma once

#include "proto/incident_worker.pb.h"

namespace gpuprof::incidents {

// Takes a request from the standard input, gives up its privileges, and
// replies.
void serve_one_task();

}  // namespace gpuprof::incidents
