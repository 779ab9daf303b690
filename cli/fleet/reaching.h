// What it takes to reach a daemon over TCP. Each function throws Error.
#pragma once

#include "cli/client/client.h"
#include "cli/fleet/fleet_options.h"

namespace gpuprof::cli {

Credentials read_credentials(const FleetOptions& options);

struct Endpoint {
  std::string label;  // For the user.
  RemoteDaemon daemon;
};

// "node7", or "node7:2000" if it has a port of its own.
std::string label_of(const Host& host);

// A name with several addresses stands for as many daemons.
std::vector<Endpoint> resolve(const Host& host, const FleetOptions& options);

}  // namespace gpuprof::cli
