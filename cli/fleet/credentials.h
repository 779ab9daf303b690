#pragma once

#include "cli/client/client.h"
#include "cli/fleet/fleet_options.h"

namespace gpuprof::cli {

// Reads and checks the PEM files for mutual TLS. Throws Error.
Credentials read_credentials(const FleetOptions& options);

}  // namespace gpuprof::cli
