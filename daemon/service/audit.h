// The log of who asked for what. Nothing that a client chose can break a line.
#pragma once

#include <string>

#include "daemon/service/access.h"
#include "proto/control.pb.h"

namespace gpuprof::sampling {
struct Options;
}  // namespace gpuprof::sampling

namespace gpuprof::service {

// Logs the request, and has `options` log each process that is denied to it.
// `kind` is a word such as "capture" or "dump".
void log_sampling(const Caller& caller, std::string_view kind,
                  const std::string& id, const v1::Targets& targets,
                  sampling::Options& options);

// `action` is a verb such as "fetch".
void log_request(const Caller& caller, std::string_view action,
                 const std::string& id);

void log_failure(std::string_view call, std::string_view who,
                 std::string_view cause);

}  // namespace gpuprof::service
