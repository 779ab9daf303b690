// The names by which the daemon and the agent know PyTorch and CUDA in a live
// process. It is all in this header, since the agent links little.
// tests/programs/framework_names.cpp lists each for the test against wheels.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "lib/capture/roles.h"
#include "lib/frameworks/python_files.h"

namespace gpuprof::frameworks {

// The beginnings of libraries' file names.
inline constexpr const char* kC10Library = "libc10.so";
inline constexpr const char* kC10CudaLibrary = "libc10_cuda.so";
inline constexpr const char* kTorchCpuLibrary = "libtorch_cpu";  // Has Kineto.
inline constexpr const char* kCudaDriverLibrary = "libcuda.so";

// Functions of libc10, as its symbol table spells them.
inline constexpr const char* kAllocCpu = "_ZN3c109alloc_cpuEm";
inline constexpr const char* kFreeCpu = "_ZN3c108free_cpuEPv";
inline constexpr const char* kReportCpuOutOfMemory =
    "_ZN3c1025ProfiledCPUMemoryReporter11OutOfMemoryEm";
inline constexpr const char* kReportMemoryUsage =
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
inline constexpr const char* kReportOutOfMemory =
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
inline constexpr const char* kMemoryProfilingEnabled =
    "_ZN3c1022memoryProfilingEnabledEv";

// The beginnings of threads' names.
inline constexpr std::string_view kAutogradThread = "pt_autograd";
// Also of a process, whose main thread is "pt_main_thread" or "pt_data_worker".
inline constexpr std::string_view kPytorchProcess = "pt_";
inline constexpr std::string_view kCudaDriverThread = "cuda";
inline constexpr auto kNcclThreads =
    std::to_array<std::string_view>({"pt_nccl", "NCCL"});

// Parts of the names of the threads that Gloo, NCCL and c10d start.
inline constexpr auto kCommunicationThreads =
    std::to_array<std::string_view>({"gloo", "nccl", "NCCL", "tcpstore"});

constexpr bool is_communication_thread(std::string_view name) {
  return std::ranges::any_of(
      kCommunicationThreads,
      [name](std::string_view part) { return name.find(part) != name.npos; });
}

// A global of a module, which is named as in sys.modules.
struct ModuleAttribute {
  std::string_view module;
  std::string_view name;
};

// True while torch.profiler records.
inline constexpr ModuleAttribute kProfilerEnabledFlag = {
    "torch.autograd.profiler", "_is_profiler_enabled"};
// NVIDIA's bindings of CUPTI, which PyTorch's own CUPTI monitor imports.
inline constexpr std::string_view kCuptiPythonModule = "cupti.cupti";
// What a child of torch.multiprocessing.spawn() runs, with its index.
inline constexpr ModuleAttribute kSpawnTarget = {"torch.multiprocessing.spawn",
                                                 "_wrap"};
// init_process_group() puts "[rank3]" before each line of a traceback.
inline constexpr std::string_view kTracebackRankPrefix = "[rank";

struct PythonFunction {
  std::string_view file;  // From its package onwards.
  std::string_view name;

  constexpr bool is(std::string_view path, std::string_view function) const {
    return function == name && is_in_module(path, file);
  }
};

inline constexpr PythonFunction kDataLoaderWorkerLoop = {
    "torch/utils/data/_utils/worker.py", "_worker_loop"};

// A child of multiprocessing begins here. If it was forked, the frames beneath
// are those that its parent had.
inline constexpr PythonFunction kProcessBootstrap = {
    "multiprocessing/process.py", "_bootstrap"};

inline constexpr PythonFunction kThreadShutdown = {"threading.py", "_shutdown"};

// A training step's backward pass is all that runs under this call.
inline constexpr PythonFunction kAutogradBackward = {
    "torch/autograd/__init__.py", "backward"};

// The innermost Python frame of a thread that waits for the autograd engine.
// Before PyTorch 2.3, the first two called the engine themselves.
inline constexpr auto kAutogradEngineCallers = std::to_array<PythonFunction>({
    kAutogradBackward,
    {"torch/autograd/__init__.py", "grad"},
    {"torch/autograd/graph.py", "_engine_run_backward"},
});

constexpr bool calls_autograd_engine(std::string_view path,
                                     std::string_view function) {
  return std::ranges::any_of(
      kAutogradEngineCallers,
      [&](const PythonFunction& known) { return known.is(path, function); });
}

// A function that tells the role of the process that runs it.
struct RoleFunction {
  PythonFunction function;
  std::string_view role;  // See lib/capture/roles.h.
};

inline constexpr auto kRoleFunctions = std::to_array<RoleFunction>({
    {kDataLoaderWorkerLoop, capture::kDataLoaderWorker},
    {{"torch/multiprocessing/spawn.py", kSpawnTarget.name}, capture::kRank},
    {{"torch/multiprocessing/spawn.py", "start_processes"}, capture::kLauncher},
    {{"torch/distributed/launcher/api.py", "launch_agent"}, capture::kLauncher},
    {{"accelerate/commands/launch.py", "launch_command"}, capture::kLauncher},
    {{"deepspeed/launcher/launch.py", "main"}, capture::kLauncher},
});

// Empty if the function tells none.
constexpr std::string_view role_of(std::string_view path,
                                   std::string_view function) {
  for (const RoleFunction& known : kRoleFunctions) {
    if (known.function.is(path, function)) return known.role;
  }
  return {};
}

}  // namespace gpuprof::frameworks
