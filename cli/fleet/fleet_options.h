#pragma once

#include <string>
#include <vector>

#include "cli/fleet/hosts/hosts.h"
#include "lib/os/clock.h"

namespace gpuprof::cli {

inline constexpr int kDefaultPort = 1779;

struct FleetOptions {
  std::vector<Host> hosts;  // None: this one, without TCP.
  int port = kDefaultPort;
  // Paths. Where one is empty, its environment variable gives it.
  std::string authority;
  std::string certificate;
  std::string key;
  Nanos timeout = 5 * kSecond;
  // The hosts are a job's own, so each must have some of it.
  bool all_have_job = false;
};

}  // namespace gpuprof::cli
