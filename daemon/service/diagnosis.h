#pragma once

#include "daemon/sampling/options.h"
#include "proto/control.pb.h"

namespace gpuprof::service {

// Tries what a capture needs of this host, and of the pids in `options`.
v1::DiagnoseResponse diagnose(const sampling::Options& options);

}  // namespace gpuprof::service
