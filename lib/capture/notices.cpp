#include "lib/capture/notices.h"

#include "proto/capture.pb.h"

namespace gpuprof::capture {
namespace {

constexpr bool is_same(NoticeCode plain, v1::Notice::Code code) {
  return static_cast<int>(plain) == code;
}
static_assert(is_same(NoticeCode::kPythonUnknown, v1::Notice::PYTHON_UNKNOWN));
static_assert(is_same(NoticeCode::kAllocationsNotHooked,
                      v1::Notice::ALLOCATIONS_NOT_HOOKED));
static_assert(is_same(NoticeCode::kOutOfMemoryNotHooked,
                      v1::Notice::OUT_OF_MEMORY_NOT_HOOKED));
static_assert(is_same(NoticeCode::kSnapshotTimedOut,
                      v1::Notice::SNAPSHOT_TIMED_OUT));
static_assert(is_same(NoticeCode::kCuptiNotFound, v1::Notice::CUPTI_NOT_FOUND));
static_assert(is_same(NoticeCode::kCuptiLibraryUnknown,
                      v1::Notice::CUPTI_LIBRARY_UNKNOWN));
static_assert(is_same(NoticeCode::kCuptiVersionUnknown,
                      v1::Notice::CUPTI_VERSION_UNKNOWN));
static_assert(is_same(NoticeCode::kCuptiInUse, v1::Notice::CUPTI_IN_USE));
static_assert(is_same(NoticeCode::kCuptiCannotAttach,
                      v1::Notice::CUPTI_CANNOT_ATTACH));
static_assert(is_same(NoticeCode::kCuptiCannotTrace,
                      v1::Notice::CUPTI_CANNOT_TRACE));
static_assert(is_same(NoticeCode::kCuptiStaysAttached,
                      v1::Notice::CUPTI_STAYS_ATTACHED));
static_assert(is_same(NoticeCode::kCuptiAttachedLate,
                      v1::Notice::CUPTI_ATTACHED_LATE));
static_assert(is_same(NoticeCode::kCuptiStillAttaching,
                      v1::Notice::CUPTI_STILL_ATTACHING));
static_assert(is_same(NoticeCode::kCuptiFatalError,
                      v1::Notice::CUPTI_FATAL_ERROR));
static_assert(is_same(NoticeCode::kCuptiThreadFailed,
                      v1::Notice::CUPTI_THREAD_FAILED));
static_assert(is_same(NoticeCode::kTorchProfilerRunning,
                      v1::Notice::TORCH_PROFILER_RUNNING));
static_assert(is_same(NoticeCode::kTorchProfilerStarted,
                      v1::Notice::TORCH_PROFILER_STARTED));
static_assert(is_same(NoticeCode::kCuptiPythonRunning,
                      v1::Notice::CUPTI_PYTHON_RUNNING));
static_assert(is_same(NoticeCode::kCuptiPythonStarted,
                      v1::Notice::CUPTI_PYTHON_STARTED));
static_assert(is_same(NoticeCode::kPythonObjectsNotHooked,
                      v1::Notice::PYTHON_OBJECTS_NOT_HOOKED));
static_assert(is_same(NoticeCode::kGraphCaptureNotSeen,
                      v1::Notice::GRAPH_CAPTURE_NOT_SEEN));

// The daemon puts "process N: " before an agent's text.
constexpr std::string_view kReleasedSnapshotTimeout =
    "there is no snapshot, because the GIL or the allocator's lock did not "
    "come in time";

}  // namespace

NoticeCode code_of_notice(std::int32_t code, std::string_view text) {
  if (code == 0 && text.ends_with(kReleasedSnapshotTimeout)) {
    return NoticeCode::kSnapshotTimedOut;
  }
  return static_cast<NoticeCode>(code);
}

}  // namespace gpuprof::capture
