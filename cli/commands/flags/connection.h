// Flags that choose which daemons a command talks to.
#pragma once

#include <string>
#include <vector>

#include "cli/commands/parser/parser.h"
#include "cli/fleet/daemons.h"

namespace gpuprof::cli {

struct ConnectionFlags {
  DaemonOptions local;
  FleetOptions fleet;

  // For a command that works on this host only.
  void declare_local(FlagSet& set);
  // For one that takes other hosts too. --slurm-job adds to `job_ids`, if the
  // command selects processes.
  void declare_fleet(FlagSet& set, std::vector<std::string>* job_ids = nullptr);
  // The part of declare_fleet() that says how other hosts are reached.
  void declare_tcp(FlagSet& set);

  Daemons connect() const { return {local, fleet}; }
};

// Warns of the hosts that failed, and returns the exit status. Throws Error if
// all did.
int report_failures(const Daemons& daemons);

}  // namespace gpuprof::cli
