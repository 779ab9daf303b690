// Checks a request, and turns it into what the sampler needs. Each throws
// Error.
#pragma once

#include "daemon/sampling/options.h"
#include "daemon/service/access.h"
#include "proto/control.pb.h"

namespace gpuprof::service {

sampling::Options options_for(const Caller& caller);
sampling::Options options_for(const Caller& caller,
                              const v1::CaptureRequest& request);
sampling::Options options_for(const Caller& caller,
                              const v1::DumpRequest& request);
sampling::Options options_for(const Caller& caller,
                              const v1::RecallRequest& request);

}  // namespace gpuprof::service
