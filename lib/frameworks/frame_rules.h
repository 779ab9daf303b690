// The names that classify() knows. In each table the first match counts.
// tests/programs/framework_names.cpp lists each for the test against wheels.
#pragma once

#include <array>
#include <string_view>

#include "lib/frameworks/frame_class.h"
#include "lib/frameworks/names.h"
#include "lib/frameworks/torch/operator_names.h"

namespace gpuprof::frameworks {

// Matches a Python frame.
template <typename Meaning>
struct PythonRule {
  std::string_view module;  // A file or a folder, from its package onwards.
  std::string_view prefix;  // Of the function's name.
  Meaning meaning;
};

// Matches a frame by its name alone.
template <typename Meaning>
struct NameRule {
  std::string_view prefix;
  std::string_view part;
  Meaning meaning;
};

// These tell PyTorch's files where no installer's folder does, as in a build
// from source.
inline constexpr auto kPyTorchModules = std::to_array<std::string_view>(
    {"torch/_dynamo/", "torch/_functorch/", "torch/_inductor/", "torch/_ops.py",
     "torch/_tensor.py", "torch/amp/", "torch/autograd/", "torch/cuda/",
     "torch/distributed/", "torch/futures/", "torch/multiprocessing/",
     "torch/nn/", "torch/optim/", "torch/serialization.py", "torch/utils/"});

// Likewise for the frameworks whose loops run the user's code, which people
// often install from a checkout.
inline constexpr auto kTrainerModules = std::to_array<std::string_view>(
    {"accelerate/accelerator.py", "accelerate/data_loader.py",
     "accelerate/optimizer.py", "accelerate/utils/", "lightning/fabric/",
     "lightning/pytorch/", "pytorch_lightning/", "transformers/trainer.py",
     "transformers/trainer_callback.py"});

inline constexpr auto kDistributedModules = std::to_array<std::string_view>(
    {"torch/distributed/", "torch/nn/parallel/distributed.py"});
inline constexpr std::string_view kDistributedNamespace = "c10d::";

inline constexpr auto kPyTorchNamespaces =
    std::to_array<std::string_view>({"at::", "aten::", "c10::", "torch::"});

// Parts of the paths of the code that torch.compile generates.
inline constexpr std::string_view kFxGraphFile = "<eval_with_key>";
inline constexpr std::string_view kInductorCacheFolder = "/torchinductor_";

// Hugging Face's. Many projects have a package `datasets` of their own.
inline constexpr auto kDatasetsModules = std::to_array<std::string_view>(
    {"datasets/arrow_dataset.py", "datasets/dataset_dict.py",
     "datasets/features/", "datasets/fingerprint.py", "datasets/formatting/",
     "datasets/iterable_dataset.py", "datasets/table.py"});

inline constexpr std::string_view kTrainerFile = "transformers/trainer.py";
inline constexpr auto kLightningPackages = std::to_array<std::string_view>(
    {"lightning/pytorch/", "pytorch_lightning/"});

// From either of those packages onwards.
inline constexpr auto kLightningLandmarks =
    std::to_array<PythonRule<Landmark>>({
        {"trainer/trainer.py", "_run", Landmark::kTrainerLoop},
        {"loops/optimization/automatic.py", "closure", Landmark::kClosure},
        {"plugins/precision/precision.py", "_wrap_closure", Landmark::kClosure},
    });

inline constexpr auto kPythonLandmarks = std::to_array<PythonRule<Landmark>>({
    {"torch/utils/data/dataloader.py", "__next__", Landmark::kDataLoader},
    {"torch/utils/data/dataloader.py", "__iter__", Landmark::kDataLoader},
    {"torch/utils/data/_utils/fetch.py", "fetch", Landmark::kDatasetFetch},
    {kDataLoaderWorkerLoop.file, kDataLoaderWorkerLoop.name,
     Landmark::kWorkerLoop},
    {"torch/utils/data/dataloader.py", "_next_index", Landmark::kLoaderSampler},
    {"torch/utils/data/dataloader.py", "_get_iterator", Landmark::kLoaderStart},
    {"torch/utils/data/dataloader.py", "_shutdown_workers",
     Landmark::kLoaderStart},
    {"torch/utils/data/_utils/pin_memory.py", "_pin_memory_loop",
     Landmark::kPinningLoop},
    {"torch/utils/data/_utils/pin_memory.py", "pin_memory", Landmark::kPinning},
    {kProcessBootstrap.file, kProcessBootstrap.name, Landmark::kProcessStart},
    {"multiprocessing/queues.py", "get", Landmark::kProcessQueueGet},
    {"selectors.py", "select", Landmark::kSelect},
    {"queue.py", "get", Landmark::kWaitForWork},
    {"threading.py", "wait", Landmark::kWaitForWork},
    {"socket.py", "accept", Landmark::kWaitForWork},
    {"http/server.py", "handle_one_request", Landmark::kWaitForWork},
    {"multiprocessing/connection.py", "recv", Landmark::kWaitForWork},
    {"concurrent/futures/thread.py", "_worker", Landmark::kWaitForWork},
    {kTrainerFile, "_inner_training_loop", Landmark::kTrainerLoop},
    {kTrainerFile, "evaluation_loop", Landmark::kTrainerLoop},
    {"asyncio/base_events.py", "run_forever", Landmark::kEventLoop},
    // uvloop's own loop is native.
    {"asyncio/runners.py", "run", Landmark::kEventLoop},
    {"uvloop/__init__.py", "run", Landmark::kEventLoop},
    {kThreadShutdown.file, kThreadShutdown.name, Landmark::kShutdown},
    {"IPython/core/interactiveshell.py", "run_code", Landmark::kNotebookCell},
    {"<frozen importlib._bootstrap", "_find_and_load", Landmark::kImport},
    // Every optimizer's step() is wrapped in this one.
    {"torch/optim/optimizer.py", "wrapper", Landmark::kOptimizerStep},
    {kAutogradBackward.file, kAutogradBackward.name, Landmark::kBackward},
    {"torch/_dynamo/convert_frame.py", "_compile", Landmark::kDynamo},
    {"torch/_dynamo/output_graph.py", "call_user_compiler",
     Landmark::kGraphBackendCall},
    {"torch/_functorch/aot_autograd.py", "", Landmark::kAotAutograd},
    {"torch/_functorch/_aot_autograd/", "", Landmark::kAotAutograd},
    {"torch/_functorch/partitioners.py", "", Landmark::kAotAutograd},
    // A backward graph is compiled when it first runs, outside Dynamo.
    {"torch/_inductor/compile_fx.py", "compile_fx", Landmark::kInductorEntry},
    {"torch/_inductor/cpp_builder.py", "", Landmark::kCodeCompiler},
    {"torch/_inductor/async_compile.py", "wait", Landmark::kCodeCompiler},
    {"torch/_inductor/codecache.py", "wait", Landmark::kCodeCompiler},
    {"triton/compiler/", "", Landmark::kCodeCompiler},
    {"torch/_inductor/", "", Landmark::kInductor},
});

// PyTorch's own annotations, which are all that a trace without stacks has.
inline constexpr auto kAnnotationLandmarks = std::to_array<NameRule<Landmark>>({
    {"enumerate(DataLoader)", "_SingleProcess",
     Landmark::kLoaderWithoutWorkers},
    {"enumerate(DataLoader)", "", Landmark::kDataLoader},
    {"ProfilerStep#", "", Landmark::kProfilerStep},
    {"Optimizer.step#", "", Landmark::kOptimizerStep},
    {"_compile.compile_inner", "", Landmark::kDynamo},
    {"entire_frame_compile", "", Landmark::kDynamo},
    {"OutputGraph.call_user_compiler", "", Landmark::kGraphBackendCall},
    {"backend_compile", "", Landmark::kGraphBackendCall},
    {"create_aot_dispatcher_function", "", Landmark::kAotAutograd},
    {"compile_fx_inner", "", Landmark::kInductorEntry},
    {"inductor_compile", "", Landmark::kInductorEntry},
    {"async_compile.wait", "", Landmark::kCodeCompiler},
});

// Until PyTorch 1.12, traces filed these under operators.
inline constexpr auto kOldAnnotationPrefixes = std::to_array<std::string_view>(
    {"ProfilerStep#", "Optimizer.", "enumerate(DataLoader)#"});

inline constexpr auto kNativeLandmarks = std::to_array<NameRule<Landmark>>({
    {"", "EngineBase.run_backward", Landmark::kAutogradEngineCall},
    {"torch::autograd::Engine::thread_init", "", Landmark::kAutogradThreadRoot},
    {kEvaluateNode, "", Landmark::kAutogradNode},
    {"uv_run", "", Landmark::kEventLoop},
});

namespace waits {

inline constexpr std::string_view kC10d =
    "torch/distributed/distributed_c10d.py";

inline constexpr WaitingCall kCollective = {WaitKind::kCollective};
inline constexpr WaitingCall kBroadcast = {.kind = WaitKind::kCollective,
                                           .alias = "broadcast"};
inline constexpr WaitingCall kSomeCollective = {WaitKind::kCollective,
                                                WaitAction::kSomeCollective};
inline constexpr WaitingCall kReduction = {WaitKind::kCollective,
                                           WaitAction::kGradientReduction};
inline constexpr WaitingCall kPeer = {WaitKind::kPeer};
inline constexpr WaitingCall kRecv = {.kind = WaitKind::kPeer, .alias = "recv"};
inline constexpr WaitingCall kSend = {.kind = WaitKind::kPeer, .alias = "send"};
inline constexpr WaitingCall kSync = {WaitKind::kSync, WaitAction::kGpuSync};
inline constexpr WaitingCall kCopy = {WaitKind::kSync, WaitAction::kGpuCopy};
inline constexpr WaitingCall kLaunch = {WaitKind::kLaunch,
                                        WaitAction::kGpuLaunch};
inline constexpr WaitingCall kFree = {.kind = WaitKind::kLaunch,
                                      .alias = "cudaFree"};

// Ranks reach this call at very different times, so a long wait in it is usual.
inline constexpr std::string_view kJoinsJob = "init_process_group";

inline constexpr auto kInPython = std::to_array<PythonRule<WaitingCall>>({
    {kC10d, "all_", kCollective},
    {kC10d, "barrier", kCollective},
    {kC10d, "monitored_barrier", kCollective},
    {kC10d, "broadcast", kCollective},
    {kC10d, "gather", kCollective},
    {kC10d, "reduce", kCollective},
    {kC10d, "scatter", kCollective},
    {kC10d, kJoinsJob, kCollective},
    {kC10d, "new_group", kCollective},
    {kC10d, "send", kPeer},
    {kC10d, "recv", kPeer},
    {kC10d, "isend", kPeer},
    {kC10d, "irecv", kPeer},
    {kC10d, "batch_isend_irecv", kPeer},
    {"torch/distributed/pipelining/", "_wait_batch_p2p", kRecv},
    {"torch/distributed/_functional_collectives.py", "wait_tensor",
     kCollective},
    {"torch/distributed/utils.py", "_verify_param_shape", kCollective},
    {"torch/distributed/utils.py", "_sync_params_and_buffers", kBroadcast},
    {"torch/nn/parallel/distributed.py", "_distributed_broadcast", kBroadcast},
    {kAutogradBackward.file, kAutogradBackward.name, {WaitKind::kBackward}},
    {"torch/cuda/", "synchronize", kSync},
});

// For native frames, and the operators and annotations of traces.
inline constexpr auto kByName = std::to_array<NameRule<WaitingCall>>({
    {"c10d::", "RecvWork::wait", kRecv},
    {"c10d::", "SendWork::wait", kSend},
    {"c10d::recv", "", kRecv},
    {"c10d::send", "", kSend},
    {"c10d::Reducer::finalize_backward", "", kReduction},
    {"c10d::", "Work::wait", kSomeCollective},
    {"c10d::", "WorkNCCL::wait", kSomeCollective},
    {"gloo:recv", "", kPeer},
    {"gloo:send", "", kPeer},
    {"nccl:recv", "", kPeer},
    {"nccl:send", "", kPeer},
    // Gloo's C++ functions, which the next rule must not take for annotations.
    {"gloo::", "", {}},
    {"gloo:", "", kCollective},
    {"nccl:", "", kCollective},
    {"PMPI_Recv", "", kPeer},
    {"PMPI_Send", "", kPeer},
    {"PMPI_All", "", kCollective},
    {"PMPI_Barrier", "", kCollective},
    {"PMPI_Bcast", "", kCollective},
    {"PMPI_Reduce", "", kCollective},
    {"cu", "Synchronize", kSync},
    {"hip", "Synchronize", kSync},
    {"cuda", "Memcpy", kCopy},
    {"cuMemcpy", "", kCopy},
    {"hipMemcpy", "", kCopy},
    {"cudaFree", "", kFree},
    {"cuMemFree", "", kFree},
    {"cu", "Launch", kLaunch},
    {"__cudaLaunch", "", kLaunch},
    {"hip", "Launch", kLaunch},
    {"cu", "Memset", kLaunch},
    {"cudaEventRecord", "", kLaunch},
    {"cudaStreamWaitEvent", "", kLaunch},
    // NCCL waits for room in a work queue of its own.
    {"nccl", "", kLaunch},
    {"pnccl", "", kLaunch},
    // PyTorch's callers, since CUDA's own frames often fail to unwind.
    {"at::native::_local_scalar_dense_cuda", "", kSync},
    {"c10::cuda::", "_synchronize", kSync},
});

}  // namespace waits

// Functions that only pass an operator's call on.
inline constexpr auto kDispatcherPrefixes = std::to_array<std::string_view>({
    "c10::impl::",
    "c10::Dispatcher::",
    "c10::KernelFunction::",
    "c10::BoxedKernel::",
    "c10::callUnboxedKernelFunction",
    "c10::TypedOperatorHandle",
    "at::redispatch::",
    "at::(anonymous namespace)::wrapper_",
    "at::(anonymous namespace)::(anonymous namespace)::wrapper_",
    "torch::autograd::VariableType::",
    "torch::ADInplaceOrView::",
    "torch::autograd::Node::operator()",
});

// A function "PREFIX identifier SUFFIX", whose identifier names an operator.
struct OperatorEntry {
  std::string_view prefix;
  std::string_view suffix;
};

inline constexpr OperatorEntry kOperatorCall = {"at::_ops::", "::call"};
inline constexpr OperatorEntry kOperatorRedispatch = {"at::_ops::",
                                                      "::redispatch"};
inline constexpr OperatorEntry kBackwardNode = {"torch::autograd::generated::",
                                                "::apply"};
inline constexpr std::string_view kAccumulateGrad =
    "torch::autograd::AccumulateGrad";

// HolisticTraceAnalysis also takes any name that begins with "hip", which would
// count hipBLAS as communication, and it misses a mangled ncclDevKernel.
inline constexpr auto kGpuWork = std::to_array<NameRule<GpuWork>>({
    {"nccl", "", GpuWork::kCommunication},
    {"rccl", "", GpuWork::kCommunication},
    {"hccl", "", GpuWork::kCommunication},
    {"", "ncclKernel", GpuWork::kCommunication},
    {"", "ncclDevKernel", GpuWork::kCommunication},
    {"", "ncclSymk", GpuWork::kCommunication},
    {"", "rccl_main_kernel", GpuWork::kCommunication},
    {"", "rcclGenericKernel", GpuWork::kCommunication},
    {"", "mscclKernel", GpuWork::kCommunication},
    // PyTorch's symmetric memory.
    {"", "_shot_all_reduce", GpuWork::kCommunication},
    {"", "multimem_", GpuWork::kCommunication},
    {"", "symmetric_memory::barrier_kernel", GpuWork::kCommunication},
    // vLLM and SGLang.
    {"", "cross_device_reduce_", GpuWork::kCommunication},
    {"", "Memcpy", GpuWork::kMemory},
    {"", "Memset", GpuWork::kMemory},
    {"", "dma", GpuWork::kMemory},
    {"", "Sync", GpuWork::kMemory},
});

// Of DeepEP's kernels, only dispatch and combine communicate.
inline constexpr auto kDeepEpNamespaces =
    std::to_array<std::string_view>({"deep_ep::", "dpsk::ep::"});
inline constexpr auto kDeepEpKernels = std::to_array<std::string_view>(
    {"::dispatch", "::combine", "::notify_dispatch", "::cached_notify"});

template <typename Meaning, std::size_t kSize>
constexpr const Meaning* first_match(
    const std::array<NameRule<Meaning>, kSize>& rules, std::string_view name) {
  for (const NameRule<Meaning>& rule : rules) {
    if (name.starts_with(rule.prefix) && name.find(rule.part) != name.npos) {
      return &rule.meaning;
    }
  }
  return nullptr;
}

template <typename Meaning, std::size_t kSize>
constexpr const Meaning* first_match(
    const std::array<PythonRule<Meaning>, kSize>& rules, std::string_view path,
    std::string_view function) {
  for (const PythonRule<Meaning>& rule : rules) {
    if (function.starts_with(rule.prefix) && is_in_module(path, rule.module)) {
      return &rule.meaning;
    }
  }
  return nullptr;
}

}  // namespace gpuprof::frameworks
