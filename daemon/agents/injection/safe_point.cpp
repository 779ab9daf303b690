#include "daemon/agents/injection/safe_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "lib/arch/syscalls.h"

namespace gpuprof::agents {
namespace {

// _start or clone, then __libc_start_main and its helper or start_thread.
constexpr std::size_t kRootFrames = 3;
// The most that a worker that hangs can keep a thread waiting, and only once.
constexpr Nanos kLongestUnwinding = kSecond;

// glibc's own locks wait without a timeout or a bit set; condition variables
// and semaphores have one or the other. Whoever waits for one lock may hold
// another.
bool waits_for_a_lock(const arch::StopPoint& stop) {
  return stop.syscall == SYS_futex &&
         (stop.arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET &&
         stop.arguments[3] == 0;
}

}  // namespace

bool is_safe_point(const arch::StopPoint& stop,
                   std::span<const symbols::NativeFrame> frames,
                   const CLibrary& library) {
  const auto in_allocator = [&](const symbols::NativeFrame& frame) {
    return os::find_range(library.allocators, frame.pc) != nullptr;
  };
  if (frames.size() <= kRootFrames) return false;
  for (const symbols::NativeFrame& frame : frames) {
    if (frame.interrupted ||
        os::find_range(library.loader, frame.pc) != nullptr) {
      return false;
    }
  }
  frames = frames.first(frames.size() - kRootFrames);

  // A sleeping thread is in libc's wrapper of that call, and holds nothing
  // there.
  if (stop.syscall >= 0) {
    if (arch::sleep_in(stop.syscall) == arch::Sleep::kNotToBeTouched ||
        waits_for_a_lock(stop)) {
      return false;
    }
    const auto* wrapper = os::find_range(library.allocators, frames.front().pc);
    if (wrapper == nullptr) return false;
    while (!frames.empty() &&
           os::find_range(library.allocators, frames.front().pc) == wrapper) {
      frames = frames.subspan(1);
    }
  }
  return !frames.empty() && std::ranges::none_of(frames, in_allocator);
}

SafePointFinder::SafePointFinder(const symbols::SymbolizerSettings& settings,
                                 symbols::SharedCode code)
    : symbolizer_(symbols::make_symbolizer(settings)), code_(std::move(code)) {
  // So that the worker starts, and gets its files, before any thread is
  // stopped.
  unwind({.registers = {0, 0}, .bytes = {}});
  symbolizer_->set_timeout(kLongestUnwinding);
}

symbols::NativeStack SafePointFinder::unwind(const symbols::StackCopy& stack) {
  const symbols::UnwindJob job{
      .code = code_, .stack = &stack, .may_scan = false};
  auto stacks = symbolizer_->unwind({&job, 1});
  if (!stacks) {
    throw Error(ErrorCode::kUnavailable,
                "the worker that unwinds its threads has failed",
                "try again, or start the job with `gpuprof run`");
  }
  return std::move(stacks->front());
}

bool SafePointFinder::is_safe(const arch::StopPoint& stop,
                              const symbols::StackCopy& stack,
                              const CLibrary& library) {
  const symbols::NativeStack unwound = unwind(stack);
  return unwound.reached_root && is_safe_point(stop, unwound.frames, library);
}

}  // namespace gpuprof::agents
