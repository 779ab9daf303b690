#pragma once

#include <cstdint>
#include <string>

#include "lib/capture/notices.h"

namespace gpuprof::agent {

using capture::NoticeCode;

// Why CUPTI could not be detached at the end of a window.
enum class DetachObstacle : std::uint8_t {
  kWorkRemains,
  kOldCuda,
  kMayDeadlock,
  kNoSynchronize,
};

// Something that the user should know, as a plain value. It is worded as it is
// sent, in agent/stream/notice_wording.cpp, which shows what each code needs.
struct Notice {
  NoticeCode code = NoticeCode::kUnspecified;
  std::string name = {};    // Of a library or an allocator.
  std::int64_t number = 0;  // CUPTI's error or version.
  DetachObstacle obstacle = {};
};

}  // namespace gpuprof::agent
