// Why a GPU was idle. docs/findings.md gives the rules.
#pragma once

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

struct IdleTime {
  const Gpu* gpu = nullptr;
  Charges charges = {};  // They add up to its idle time. See shares_of().
  // How many gaps each synchronization opened, or each line's launches ended.
  std::map<Blame, std::uint64_t> counts = {};
  // For each synchronization's line, the host code that ran in the time that is
  // charged to it.
  std::map<const Frame*, Charges> behind_syncs = {};
  // From pageable memory, where they are large enough for that to matter.
  struct Uploads {
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
    Nanos exposed = 0;  // Their time on the GPU with no other work beside them.
  };
  std::map<const Frame*, Uploads> uploads = {};  // By line.
  Nanos tiny_work = 0;  // The time of the work before those launches.
};

// Whether so many of a process's GPU events are missing that its gaps mislead.
bool has_false_gaps(const Profile& profile, std::size_t process);

// For each GPU in view that has events.
std::vector<IdleTime> idle_time(const Evidence& evidence);

}  // namespace gpuprof::analysis
