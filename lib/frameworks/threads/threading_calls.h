// The functions in which threads wait for each other, and the helpers' threads
// that wait beside a job's own.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "lib/frameworks/names.h"

namespace gpuprof::frameworks {

// What a function of the standard library waits for.
enum class BlockingCall : std::uint8_t {
  kWrapper,  // Whatever its caller does.
  kCondition,
  kQueueGet,
  kQueuePut,
  kQueueJoin,
  kQueueFeeder,
  kFuture,
  kThreadJoin,
  kProcessJoin,
};

struct BlockingFunction {
  PythonFunction function;
  BlockingCall call;
};

inline constexpr std::string_view kThreading = "threading.py";
inline constexpr std::string_view kSharedLocks =
    "multiprocessing/synchronize.py";
inline constexpr std::string_view kSharedQueues = "multiprocessing/queues.py";
inline constexpr std::string_view kConnections =
    "multiprocessing/connection.py";
inline constexpr std::string_view kFutures = "concurrent/futures/_base.py";
inline constexpr std::string_view kForkServer = "multiprocessing/forkserver.py";

inline constexpr PythonFunction kThreadJoin = {kThreading, "join"};
inline constexpr PythonFunction kThreadsShutdown = {kThreading, "_shutdown"};
inline constexpr PythonFunction kFutureResult = {kFutures, "result"};
inline constexpr PythonFunction kSelect = {"selectors.py", "select"};
inline constexpr PythonFunction kQueueFeeder = {kSharedQueues, "_feed"};
inline constexpr PythonFunction kPoolWorker = {"concurrent/futures/thread.py",
                                               "_worker"};
inline constexpr PythonFunction kForkServerLoop = {kForkServer, "main"};

// Of a run of these at the top of a stack, the outermost counts.
inline constexpr auto kBlockingFunctions = std::to_array<BlockingFunction>({
    {{kThreading, "__enter__"}, BlockingCall::kWrapper},
    {{kThreading, "wait"}, BlockingCall::kCondition},
    {{kThreading, "wait_for"}, BlockingCall::kCondition},
    {{kThreading, "_acquire_restore"}, BlockingCall::kCondition},
    {{kThreading, "_wait_for_tstate_lock"}, BlockingCall::kThreadJoin},
    {kThreadJoin, BlockingCall::kThreadJoin},
    {kThreadsShutdown, BlockingCall::kThreadJoin},
    {{"queue.py", "get"}, BlockingCall::kQueueGet},
    {{"queue.py", "put"}, BlockingCall::kQueuePut},
    {{"queue.py", "join"}, BlockingCall::kQueueJoin},
    {kFutureResult, BlockingCall::kFuture},
    {{kFutures, "exception"}, BlockingCall::kFuture},
    {{kFutures, "wait"}, BlockingCall::kFuture},
    {{kFutures, "as_completed"}, BlockingCall::kFuture},
    {{"multiprocessing/pool.py", "wait"}, BlockingCall::kFuture},
    {{"multiprocessing/pool.py", "next"}, BlockingCall::kFuture},
    {{kSharedLocks, "__enter__"}, BlockingCall::kWrapper},
    {{kSharedLocks, "wait"}, BlockingCall::kCondition},
    {{kSharedQueues, "get"}, BlockingCall::kQueueGet},
    {{kSharedQueues, "put"}, BlockingCall::kQueuePut},
    {{kSharedQueues, "join"}, BlockingCall::kQueueJoin},
    {kQueueFeeder, BlockingCall::kQueueFeeder},
    {{kConnections, "_recv"}, BlockingCall::kQueueGet},
    {{kConnections, "_send"}, BlockingCall::kQueuePut},
    {{kConnections, "poll"}, BlockingCall::kWrapper},
    {{kConnections, "_poll"}, BlockingCall::kWrapper},
    {{kConnections, "wait"}, BlockingCall::kWrapper},
    {kSelect, BlockingCall::kWrapper},
    {{"multiprocessing/popen_forkserver.py", "poll"},
     BlockingCall::kProcessJoin},
});

constexpr std::optional<BlockingCall> blocking_call_of(
    std::string_view path, std::string_view function) {
  for (const BlockingFunction& known : kBlockingFunctions) {
    if (known.function.is(path, function)) return known.call;
  }
  return std::nullopt;
}

// A thread that waits directly in one of these is idle. It goes on only to do a
// chore of its own, or when another thread gives it work.
inline constexpr auto kIdleLoops = std::to_array<PythonFunction>({
    kPoolWorker,
    kQueueFeeder,
    {"torch/utils/data/_utils/pin_memory.py", "do_one_step"},
    {"tqdm/_monitor.py", "run"},
    {"rich/live.py", "run"},
});

// So is one that sleeps anywhere beneath these: a QueueListener, whatever its
// kind of queue, and the thread that hands out the descriptors of tensors.
inline constexpr auto kIdleCalls = std::to_array<PythonFunction>({
    {"logging/handlers.py", "dequeue"},
    {"multiprocessing/resource_sharer.py", "_serve"},
});

// The beginnings of the names of native threads that never call into Python.
inline constexpr auto kNativeHelperThreads =
    std::to_array<std::string_view>({kCudaDriverThread, "pt_nccl", "NCCL",
                                     "gloo_tcp", "pt_tcp", "jemalloc_bg_thd"});

// GNU's. Intel's and LLVM's start their threads anew in a forked child.
inline constexpr std::string_view kOpenMpLibrary = "libgomp";

}  // namespace gpuprof::frameworks
