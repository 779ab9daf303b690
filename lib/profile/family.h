// How the processes of a capture are related.
#pragma once

#include "lib/capture/roles.h"
#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Null if it was not captured. After an exec, the later program.
inline const Process* parent_of(const Profile& profile, const Process& child) {
  const Process* parent = nullptr;
  for (const Process& process : profile.processes) {
    if (process.capture == child.capture && process.pid == child.parent_pid &&
        process.pid != child.pid) {
      parent = &process;
    }
  }
  return parent;
}

// Not only a child, since a fork server may stand between.
inline bool is_worker_of(const Profile& profile, const Process& worker,
                         const Process& owner) {
  if (worker.role != capture::kDataLoaderWorker ||
      worker.capture != owner.capture) {
    return false;
  }
  const Process* parent = parent_of(profile, worker);
  return parent == &owner ||
         (parent != nullptr && parent_of(profile, *parent) == &owner);
}

// Its time matters only as far as another process waits for it.
inline bool is_helper(const Process& process) {
  return process.role == capture::kDataLoaderWorker ||
         process.role == capture::kLauncher;
}

}  // namespace gpuprof::profile
