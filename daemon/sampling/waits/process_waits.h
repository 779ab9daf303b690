// A process in a survey of waits, while the survey is being taken.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "daemon/sampling/target/target.h"
#include "lib/arch/syscalls.h"
#include "lib/os/proc/thread_probe.h"

namespace gpuprof::sampling {

using SurveyedThread = v1::WaitSurvey::Thread;

struct ThreadWait {
  SurveyedThread record;
  os::ThreadProbe* probe = nullptr;
  // Empty unless it has slept a while, with no timeout.
  std::optional<arch::UntimedWait> wait = {};

  // A wait that other processes can end is awake until they have been found.
  // This is what it then waits for.
  SurveyedThread::Awaited shared = SurveyedThread::NOTHING;
};

// It belongs to the sampling thread, and lasts for one survey.
struct ProcessWaits {
  const os::Process* process = nullptr;
  Target* target = nullptr;  // Null if it is not sampled.
  os::Status status = {};
  bool forked = false;
  // Its parent made it with fork() or multiprocessing, and so may share any of
  // its pipes and locks.
  bool shares_with_parent = false;
  std::vector<ThreadWait> threads = {};
  std::deque<os::ThreadProbe> probes = {};  // Of one that is not sampled.
};

}  // namespace gpuprof::sampling
