// What a stack says that its thread is doing, by the frames of PyTorch and of
// CPython in it.
#pragma once

#include <array>
#include <cstdint>

#include "lib/analysis/query/model.h"
#include "lib/profile/stack_fold.h"

namespace gpuprof::analysis {

// Why time was lost.
enum class Cause : std::uint8_t {
  kDataLoader,
  kGil,
  kGc,
  kCompile,
  kImport,
  kSync,
  kLaunch,
  kGpuWait,  // Of a thread: it was in a synchronization or a copy.
  kPython,
  kQueued,  // The GPU had been given its next work, and had yet to begin it.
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

struct StackFacts {
  // The innermost of the most relevant lines, or else an operator.
  const Frame* place = nullptr;
  bool place_is_own = false;

  Cause cause = Cause::kPython;
  const Frame* entered_from = nullptr;  // The place, when that cause began.
  CompilePhase phase = CompilePhase::kDynamo;
  bool compiles_graph = false;  // Dynamo has handed one to its backend.

  const Frame* step_mark = nullptr;  // One of torch.profiler's.
  const Frame* phase_caller =
      nullptr;  // The line that called one of these two.
  bool in_optimizer = false;
  bool in_backward = false;
  bool in_worker_loop = false;  // Of a DataLoader.
  bool fetching = false;        // A batch from its dataset.
  bool partial = false;  // Frames are missing, so absence proves nothing.
};

StackFold<StackFacts> facts_of(const StackTree& stacks);

}  // namespace gpuprof::analysis
