// Where a thread may be borrowed to call pthread_create().
#pragma once

#include <span>

#include "daemon/agents/injection/c_library.h"
#include "daemon/symbols/remote/make_symbolizer.h"
#include "lib/arch/thread_borrowing.h"

namespace gpuprof::agents {

// `frames` reach the root, innermost first.
bool is_safe_point(const arch::StopPoint& stop,
                   std::span<const symbols::NativeFrame> frames,
                   const CLibrary& library);

// Unwinds a thread that is waiting for the verdict, in a worker of its own if
// the settings say so. It follows unwind entries alone, and never guesses. It
// belongs to the sampling thread, which lends it to the holder of a stop.
class SafePointFinder {
 public:
  // Both of these throw Error if the worker fails.
  SafePointFinder(const symbols::SymbolizerSettings& settings,
                  symbols::SharedCode code);
  bool is_safe(const arch::StopPoint& stop, const symbols::StackCopy& stack,
               const CLibrary& library);

 private:
  symbols::NativeStack unwind(const symbols::StackCopy& stack);

  std::unique_ptr<symbols::Symbolizer> symbolizer_;
  symbols::SharedCode code_;
};

}  // namespace gpuprof::agents
