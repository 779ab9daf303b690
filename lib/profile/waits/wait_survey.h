// What threads waited for at one instant. WaitSurvey in proto/capture.proto
// describes each field.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/os/clock.h"

namespace gpuprof::profile {

// In the order of the capture's numbers.
enum class Awaited : std::uint8_t {
  kNothing,
  kLock,
  kSharedLock,
  kEvent,
  kCondition,
  kQueueItem,
  kQueueRoom,
  kQueueTasks,
  kQueueReader,
  kFuture,
  kThread,
  kChild,
  kPipeWriter,
  kPipeReader,
  kOpenMpTeam,
  kNativeCode,
};

struct SurveyedThread {
  enum class Scope : std::uint8_t { kOwnProcess, kThreads, kProcesses };

  int tid = 0;
  std::optional<std::uint32_t> thread = {};  // In Profile::threads.
  Awaited awaited = Awaited::kNothing;
  Scope scope = Scope::kOwnProcess;
  std::vector<int> wakers = {};
  Nanos asleep = 0;
  std::uint32_t lock = 0;
  std::uint32_t holder_depth = 0;
  bool is_native = false;
  bool is_background = false;
  bool never_reads = false;
  bool in_pool = false;
};

struct SurveyedProcess {
  int pid = 0;
  int parent_pid = 0;
  std::string name = {};
  bool is_forked = false;
  bool handles_signals = false;
  std::vector<SurveyedThread> threads = {};
};

// Its ids may refer to nothing, or come twice.
struct WaitSurvey {
  Nanos time = 0;
  std::vector<SurveyedProcess> processes = {};
};

}  // namespace gpuprof::profile
