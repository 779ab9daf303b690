// Turns the hosts that the user named into the addresses of daemons.
#pragma once

#include "cli/client/client.h"
#include "cli/fleet/fleet_options.h"

namespace gpuprof::cli {

struct Endpoint {
  std::string label;  // For the user.
  RemoteDaemon daemon;
};

// "node7", or "node7:2000" if it has a port of its own.
std::string label_of(const Host& host);

// A name with several addresses stands for as many daemons. Throws Error.
std::vector<Endpoint> resolve(const Host& host, const FleetOptions& options);

}  // namespace gpuprof::cli
