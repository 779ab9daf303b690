#include "agent/stream/notice_wording.h"

namespace gpuprof::agent {
namespace {

constexpr const char* kUseKnownCuda =
    "use CUDA 11.8 to 13.5, or get a newer gpuprof";
constexpr const char* kAfterOtherTool = "capture when that tool is not in use";
constexpr const char* kIfHung =
    "if the GPU is hung, the stacks show what waits for it; if it is only "
    "busy, capture for longer";

Wording missing_hook(const std::string& allocator, const char* events) {
  return {"this build of PyTorch has no hook for its " + allocator +
              " allocator's " + events + ", so they are missing",
          "use an official build of PyTorch 2.1 or later, or get a newer "
          "gpuprof"};
}

Wording cupti_python(const std::string& outcome) {
  return {
      "the job has imported cupti-python, as PyTorch's own CUPTI monitor does, "
      "which fails beside another user of CUPTI; so " +
          outcome,
      "capture a job that does not use it"};
}

std::string reason_for(DetachObstacle obstacle) {
  switch (obstacle) {
    case DetachObstacle::kWorkRemains:
      return "work on the GPU had not ended";
    case DetachObstacle::kOldCuda:
      return "before CUDA 12.6, detaching it can crash a job with CUDA graphs";
    case DetachObstacle::kMayDeadlock:
      return "detaching it waits for the GPU, which could deadlock this job";
    case DetachObstacle::kNoSynchronize:
      break;
  }
  return "the job did not synchronize again, which is when it can be detached";
}

}  // namespace

// No `default`, so that the compiler reports a code that is missing here.
Wording word(const Notice& notice) {
  const std::string number = std::to_string(notice.number);
  switch (notice.code) {
    case NoticeCode::kPythonUnknown:
      return {
          "its agent does not know this Python, so events have no Python "
          "stacks",
          "restart the job with the agent of this gpuprof"};
    case NoticeCode::kAllocationsNotHooked:
      return missing_hook(notice.name, "allocations");
    case NoticeCode::kOutOfMemoryNotHooked:
      return missing_hook(notice.name, "out-of-memory errors");
    case NoticeCode::kOperatorsNotHooked:
      return {
          "this build of PyTorch has no operator callbacks that gpuprof "
          "knows, so its events have no operators, and backward is not tied to "
          "forward",
          "use a newer gpuprof"};
    case NoticeCode::kBackwardNotTied:
      return {
          "gpuprof does not know where this build of PyTorch keeps "
          "sequence numbers, so backward is not tied to forward, and there are "
          "no shapes",
          "use a newer gpuprof"};
    case NoticeCode::kShapesNotRead:
      return {
          "gpuprof does not know this build of PyTorch's tensors, so "
          "there are no shapes or FLOPs",
          "use a newer gpuprof"};
    case NoticeCode::kPythonObjectsNotHooked:
      return {
          "another tool has replaced Python's allocator, so the pool host "
          "lacks small Python objects",
          "stop tracemalloc, or that other tool, before the capture"};
    case NoticeCode::kSnapshotTimedOut:
      // A released daemon drops the code, and the CLI then goes by this text.
      return {
          "there is no snapshot, because the GIL or the allocator's lock did "
          "not come in time",
          "`gpuprof dump` shows what the job is doing without either"};
    case NoticeCode::kCuptiNotFound:
      return {"CUPTI was not found, so there are no GPU events",
              "install NVIDIA's nvidia-cuda-cupti wheel for the job's CUDA "
              "version, or put libcupti on its LD_LIBRARY_PATH"};
    case NoticeCode::kCuptiLibraryUnknown:
      return {notice.name +
                  " is no CUPTI that gpuprof knows, so there are no GPU events",
              kUseKnownCuda};
    case NoticeCode::kCuptiVersionUnknown:
      return {"gpuprof does not know version " + number +
                  " of CUPTI, so there are no GPU events",
              kUseKnownCuda};
    case NoticeCode::kCuptiInUse:
      return {
          "another tool holds CUPTI (torch.profiler, Nsight Systems, Nsight "
          "Compute or cuda-gdb), so there are only stacks",
          "capture a job that does not use it; torch.profiler may keep CUPTI "
          "after it has stopped, unless TEARDOWN_CUPTI=1 is set"};
    case NoticeCode::kCuptiCannotAttach:
      return {"CUPTI cannot attach to the CUDA driver (error " + number +
                  "), so there are no GPU events",
              "check with nvidia-smi that the driver works, and is no older "
              "than the job's CUDA"};
    case NoticeCode::kCuptiCannotTrace:
      return {"CUPTI refuses to trace kernels (error " + number + ")",
              "check that this GPU and its virtualization allow tracing"};
    case NoticeCode::kCuptiStaysAttached:
      return {"tracing is off, but CUPTI stays attached: " +
                  reason_for(notice.obstacle),
              "launches may stay a little slower until the job ends; from CUDA "
              "12.6, a capture detaches it if one thread drives one GPU and "
              "keeps calling torch.cuda.synchronize()"};
    case NoticeCode::kCuptiAttachedLate:
      return {
          "GPU events begin late, because attaching CUPTI waited for the GPU",
          kIfHung};
    case NoticeCode::kCuptiStillAttaching:
      return {
          "there are no GPU events, because CUPTI is still waiting for the GPU",
          kIfHung};
    case NoticeCode::kCuptiFatalError:
      return {"CUPTI met a fatal error, so GPU events end there"};
    case NoticeCode::kCuptiThreadFailed:
      return {"the agent cannot start a thread, so there are no GPU events",
              "raise the job's limit on threads"};
    case NoticeCode::kTorchProfilerRunning:
      return {
          "torch.profiler is recording and needs CUPTI, so there are only "
          "stacks",
          kAfterOtherTool};
    case NoticeCode::kTorchProfilerStarted:
      return {
          "torch.profiler has started and was given CUPTI, so GPU events end "
          "there",
          kAfterOtherTool};
    case NoticeCode::kGraphCaptureNotSeen:
      return {
          "it is not known where a CUDA graph was recorded, so its kernels "
          "have only the stack of the replay",
          "start the job with `gpuprof run`, or preload the agent and use a "
          "driver for CUDA 13.1 or later"};
    case NoticeCode::kCuptiPythonRunning:
      return cupti_python("there are only stacks");
    case NoticeCode::kCuptiPythonStarted:
      return cupti_python("GPU events end there");
    case NoticeCode::kUnspecified:
      break;
  }
  return {};
}

}  // namespace gpuprof::agent
