// Which machines the user means. Each function throws Error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuprof::cli {

struct Host {
  std::string name;  // A name or an address, without brackets.
  int port = 0;      // Zero if none was given.

  auto operator<=>(const Host&) const = default;
};

// Keeps the first of each.
void drop_repeats(std::vector<Host>& hosts);

// Such as "node[01-16],login:2000,[::1]:1779". In order, and without repeats.
std::vector<Host> parse_hosts(std::string_view list);

// Plain or MPI's; "-" is the standard input.
std::vector<Host> read_hostfile(const std::string& path);

struct SlurmJob {
  std::vector<Host> hosts;
  // For Targets.job_ids. Each task of an array has an id of its own.
  std::vector<std::string> job_ids;
};

// A running job, an array or one of its tasks, or a step.
SlurmJob find_slurm_job(const std::string& id);

}  // namespace gpuprof::cli
