// What a stack says that its thread is doing, by the frames of PyTorch and of
// CPython in it.
#pragma once

#include <array>
#include <cstdint>

#include "lib/analysis/query/model.h"
#include "lib/analysis/query/phases.h"
#include "lib/profile/stack_fold.h"

namespace gpuprof::analysis {

// Why time was lost.
enum class Cause : std::uint8_t {
  kDataLoader,
  kGil,
  kGc,
  kCompile,
  kImport,
  kCheckpoint,
  kSync,
  kTransfer,  // An upload from pageable memory.
  kLaunch,
  kGpuWait,  // Of a thread: it was in a synchronization or a copy.
  kPython,
  kQueued,  // The GPU had been given its next work, and had yet to begin it.
  kUnrecordedWork,  // The host waited for the GPU, which shows no work.
  kUnknown,
};

enum class CompilePhase : std::uint8_t {
  kDynamo,
  kAotAutograd,
  kInductor,
  kBackend,  // Triton, the C++ compiler, or a backend that is not PyTorch's.
};
inline constexpr std::size_t kCompilePhases = 4;
using CompilePhaseTimes = std::array<Nanos, kCompilePhases>;

// What a DataLoader's consumer, or one of its workers, is doing.
enum class LoaderPart : std::uint8_t {
  kWaiting,   // Or nothing of a loader's.
  kFetching,  // A batch from the dataset.
  kSampling,  // The next batch's indices.
  kReceiving,
  kStarting,  // Or ending the workers.
};

struct StackFacts {
  // As OwnLineChooser finds it, or else an operator.
  const Frame* place = nullptr;
  const Frame* entered_from = nullptr;  // The place, when the cause began.
  const Frame* phase_start = nullptr;   // The line at which the phase began.
  const Frame* step_mark = nullptr;     // One of torch.profiler's.
  // The line that called the optimizer or backward().
  const Frame* step_caller = nullptr;
  // The outermost of the most relevant lines that an event loop runs.
  const Frame* callback = nullptr;

  Cause cause = Cause::kPython;
  Phase phase = Phase::kOther;
  frameworks::Framework framework =
      frameworks::Framework::kNone;  // The phase's.
  CompilePhase compile_phase = CompilePhase::kDynamo;
  LoaderPart loader = LoaderPart::kWaiting;

  bool place_is_own = false;
  bool compiles_graph = false;  // Dynamo has handed one to its backend.
  bool in_optimizer = false;    // Its step(), but not a closure's work.
  bool in_backward = false;
  bool in_worker_loop = false;  // These two are a DataLoader's.
  bool in_pinning_loop = false;
  bool in_event_loop = false;
  bool in_shutdown = false;
  bool in_forward_stack = false;  // Of a node. It changes nothing else.
  // These two hold beneath the user's innermost line.
  bool in_pytorch = false;
  bool awaits_work = false;  // As in queue.get() or accept().
  bool partial = false;      // Frames are missing, so absence proves nothing.

  bool runs_model() const {
    return in_pytorch && (phase == Phase::kForward || is_training(phase));
  }
};

StackFold<StackFacts> facts_of(const StackTree& stacks);

}  // namespace gpuprof::analysis
