// What a frame's name and file say about the code that it runs. A StackTree
// classifies each frame as it interns it, and analysis reads only the result.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/frameworks/gpu_names.h"
#include "lib/frameworks/phases.h"

namespace gpuprof::frameworks {

enum class FrameKind : std::uint8_t {
  kPython,
  kNative,
  kOperator,
  kMarker,
  kGpu,     // A kernel, a copy or a memset.
  kCall,    // Of CUDA.
  kRange,   // Of NVTX, or an annotation in a trace.
  kModule,  // A call of a torch.nn.Module.
};

// A frame that tells which part of a program runs beneath it.
enum class Landmark : std::uint8_t {
  kNone,
  kImport,
  kDataLoader,            // The consumer asks for a batch.
  kDatasetFetch,          // The dataset makes one, in a worker or not.
  kLoaderWithoutWorkers,  // In a trace: it asks such a loader.
  kLoaderSampler,
  kLoaderStart,  // Or end, of its workers.
  kPinning,
  kPinningLoop,
  kWorkerLoop,
  kProcessStart,  // Of multiprocessing.
  kProcessQueueGet,
  kSelect,
  kWaitForWork,
  // These two call the user's code, so the user's line before them is only the
  // way in.
  kTrainerLoop,
  kEventLoop,
  kNotebookCell,
  kShutdown,      // The main program has ended, and waits for other threads.
  kClosure,       // The optimizer calls back for the step's loss.
  kProfilerStep,  // torch.profiler's mark around a step.
  kOptimizerStep,
  kBackward,
  kAutogradEngineCall,  // In a trace: Python hands a pass to the engine.
  kAutogradThreadRoot,  // The bottom of an engine thread's native stack.
  kAutogradNode,        // The engine evaluates one node.
  // The frames from here to the next kAutogradNode are that node's forward
  // stack. The thread is not in them.
  kBackwardOf,
  kDynamo,
  kGraphBackendCall,  // Dynamo hands a graph to its backend.
  kAotAutograd,
  kInductorEntry,
  kInductor,
  kCodeCompiler,  // Triton, or the C++ compiler.
};

// What a call may wait for. Of several in a stack, the highest counts.
enum class WaitKind : std::uint8_t {
  kNone,
  kBackward,  // If it is blocked there, DDP is reducing its gradients.
  kLaunch,    // If it stays there, the GPU's queue is full.
  kSync,      // For the GPU, which may itself be in a collective.
  kCollective,
  kPeer,  // A send or a receive, as between the stages of a pipeline.
};

// How a waiting call is known to the user: by a function's name, or else, where
// that is an internal one, by what it does.
enum class WaitAction : std::uint8_t {
  kNamedCall,
  kSomeCollective,
  kGradientReduction,
  kGpuSync,
  kGpuCopy,
  kGpuLaunch,
};

struct WaitingCall {
  WaitKind kind = WaitKind::kNone;
  WaitAction action = WaitAction::kNamedCall;
  std::string_view alias = {};  // For kNamedCall. Empty: the frame's own name.
};

struct FrameClass {
  const WaitingCall* wait = nullptr;
  Landmark landmark = Landmark::kNone;
  PhaseStart starts = {};
  GpuWork work = GpuWork::kCompute;  // Of an event's frame.
  // By its path, a file is the user's own
  // unless it is installed; lib/profile/code/ownership.h then corrects that.
  bool is_own = false;
  bool is_pytorch = false;
  bool is_library = false;  // Installed, but neither PyTorch nor Python's own.
  bool is_distributed = false;  // It shows that ranks work together.
  bool is_generated = false;    // By Inductor.
  bool wraps_compiled = false;  // It calls a compiled function, or a graph.
  // Where the part of the file's path begins that is shown.
  std::uint16_t short_path_start = 0;

  // A fork still has its parent's frames, which end here.
  bool begins_child() const {
    return landmark == Landmark::kProcessStart ||
           landmark == Landmark::kWorkerLoop;
  }
  bool runs_loop() const {
    return landmark == Landmark::kTrainerLoop ||
           landmark == Landmark::kEventLoop;
  }

  // Whether this frame is part of a node's forward stack, if its caller was.
  bool is_of_forward_stack(bool caller_was) const {
    return landmark == Landmark::kBackwardOf ||
           (caller_was && landmark != Landmark::kAutogradNode);
  }

  // Whose line tells most about a stack: the user's, then a library's, and only
  // then PyTorch's or Python's.
  int relevance() const { return is_own ? 2 : is_library ? 1 : 0; }
};

FrameClass classify(FrameKind kind, std::string_view name,
                    std::string_view file);

}  // namespace gpuprof::frameworks
