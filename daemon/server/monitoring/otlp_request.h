#pragma once

#include <stop_token>
#include <string_view>

#include "daemon/server/tls/tls_context.h"

namespace gpuprof::server {

// Sends one request of OTLP over HTTP, under mutual TLS unless `tls` is null.
// Throws Error unless the receiver has taken it by the deadline.
void post_profiles(const OtlpConfig& config, const TlsContext* tls,
                   std::string_view body, Nanos deadline,
                   const std::stop_token& stop);

}  // namespace gpuprof::server
