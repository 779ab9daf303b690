// Which processes, on which hosts, the command line means.
#pragma once

#include "cli/commands/commands.h"
#include "cli/fleet/daemons.h"

namespace gpuprof::cli {

// Throws Error if the arguments name none.
v1::Targets targets_of(const Arguments& arguments);

// What begins the generated name of a capture of these.
std::string subject_of(const v1::Targets& targets);

inline Daemons daemons_of(const Arguments& arguments) {
  return {{arguments.socket, arguments.no_daemon}, arguments.fleet};
}

// Warns of the hosts that failed, and returns the exit status. Throws Error if
// all did.
int report_failures(const Daemons& daemons);

}  // namespace gpuprof::cli
