// Notices' codes for programs and headers that do without Protobuf.
#pragma once

#include <cstdint>
#include <string_view>

namespace gpuprof::capture {

// The numbers are those of Notice.Code in proto/capture.proto, which says what
// they mean. Only the agent's are named here, but it can hold any of them.
enum class NoticeCode : std::int32_t {
  kUnspecified = 0,
  kPythonUnknown = 1,
  kAllocationsNotHooked = 2,
  kOutOfMemoryNotHooked = 3,
  kSnapshotTimedOut = 4,
  kCuptiNotFound = 5,
  kCuptiLibraryUnknown = 6,
  kCuptiVersionUnknown = 7,
  kCuptiInUse = 8,
  kCuptiCannotAttach = 9,
  kCuptiCannotTrace = 10,
  kCuptiStaysAttached = 11,
  kCuptiAttachedLate = 12,
  kCuptiStillAttaching = 13,
  kCuptiFatalError = 14,
  kCuptiThreadFailed = 15,
  kTorchProfilerRunning = 16,
  kTorchProfilerStarted = 17,
  kCuptiPythonRunning = 18,
  kCuptiPythonStarted = 19,
  kPythonObjectsNotHooked = 20,
  kOperatorsNotHooked = 21,
  kBackwardNotTied = 22,
  kShapesNotRead = 23,
  kGraphCaptureNotSeen = 24,
};

// The code of a notice as it was read. gpuprof 0.1.0 gave its notices none, so
// for those that a program branches on, the released text tells. Nothing else
// may read a notice's text.
NoticeCode code_of_notice(std::int32_t code, std::string_view text);

}  // namespace gpuprof::capture
