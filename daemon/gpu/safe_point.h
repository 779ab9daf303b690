// Where a thread may be borrowed to call pthread_create().
#pragma once

#include <span>

#include "daemon/gpu/c_library.h"
#include "daemon/native/cfi_stepper.h"

namespace gpuprof::gpu {

enum class Sleep {
  kNotToBeTouched,  // A stop could change what the call does.
  kResumesExactly,
  kTimeoutStartsAgain,
};
Sleep sleep_in(long syscall);

// `frames` reach the root, innermost first.
bool is_safe_point(const os::StopPoint& stop,
                   std::span<const native::NativeFrame> frames,
                   const CLibrary& library);

}  // namespace gpuprof::gpu
