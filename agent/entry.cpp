// The agent's entry points, and its thread. Loading it does next to nothing,
// because every shell and compiler of a job inherits a preload.
#include <pthread.h>
#include <sys/random.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "agent/allocator/hooks.h"
#include "agent/cupti/subscription.h"
#include "agent/cupti/tracer.h"
#include "agent/environment.h"
#include "agent/graph_hooks/hooks.h"
#include "agent/operators/operators.h"
#include "agent/process/fork_guard.h"
#include "agent/process/thread.h"
#include "agent/stream/listener.h"
#include "agent/window.h"
#include "lib/frameworks/names.h"

// Released daemons look for it by this name.
extern "C" {
[[gnu::visibility(
    "default")]] constinit gpuprof::control::AgentEndpoint gpuprof_agent_door;
}

namespace gpuprof::agent {
namespace {

constexpr Nanos kCaptureWait = kSecond;

std::atomic<bool> has_thread = false;
std::atomic<bool> driver_has_called = false;

void publish(std::int32_t& field, int value) {
  std::atomic_ref(field).store(value);
}

void serve_for_ever() {
  control::AgentEndpoint& endpoint = gpuprof_agent_door;
  while (true) {
    const Listener listener;
    if (listener.handle() < 0 ||
        ::getrandom(endpoint.token.data(), endpoint.token.size(), 0) < 0) {
      publish(endpoint.error, listener.handle() < 0 ? listener.error() : errno);
      publish(endpoint.socket, 0);
      has_thread = false;
      return;
    }
    publish(endpoint.error, 0);
    publish(endpoint.socket, listener.handle());
    while (PrivateFd connection = listener.accept()) {
      publish(endpoint.busy, 1);
      serve_window(std::move(connection), endpoint);
      publish(endpoint.busy, 0);
    }
    publish(endpoint.socket, control::AgentEndpoint::kStarting);
  }
}

// The child has none of the parent's threads, and must not touch its CUPTI.
void disarm_in_child() {
  gpuprof_agent_door = {
      .loaded = control::AgentEndpoint::kLoaded,
      .revision = control::AgentEndpoint::kNeverWaitsInLaunch};
  has_thread = false;
  const int error = errno;
  PrivateFd::close_all_in_child();
  abandon_window(ForkGuard::after_fork(/*in_child=*/true));
  errno = error;
}

void flush_at_exit() { std::atexit(end_window_for_exit); }

void start_serving() {
  if (has_thread.exchange(true)) return;
  publish(gpuprof_agent_door.socket, control::AgentEndpoint::kStarting);
  static std::atomic<bool> registered = false;
  if (!registered.exchange(true)) {
    ::pthread_atfork(
        [] {
          ForkGuard::before_fork();
          operators::before_fork();
        },
        [] { ForkGuard::after_fork(/*in_child=*/false); }, disarm_in_child);
    flush_at_exit();
    // Register it again once CUPTI has, so that it runs before CUPTI's
    // handlers.
    cupti::on_first_use = flush_at_exit;
  }

  if (const int error = start_thread(serve_for_ever)) {
    publish(gpuprof_agent_door.error, error);
    publish(gpuprof_agent_door.socket, 0);
    has_thread = false;
  }
}

void await_expected_capture() {
  const char* until = std::getenv(control::kCaptureUntilVariable);
  if (until == nullptr) return;
  const Nanos deadline =
      std::min<Nanos>(now() + kCaptureWait, std::atoll(until));
  while (has_thread && !window_is_ready() && now() < deadline) {
    sleep_for(kMillisecond);
  }
}

[[gnu::constructor]] void on_load() {
  gpuprof_agent_door.revision = control::AgentEndpoint::kNeverWaitsInLaunch;
  gpuprof_agent_door.loaded = control::AgentEndpoint::kLoaded;
  if (!was_preloaded()) return;
  const int error = errno;
  // So the driver tells us when CUDA is first used, however it was linked.
  offer_agent("CUDA_INJECTION64_PATH");
  offer_agent("NVTX_INJECTION64_PATH");
  // The pool "host" is also for jobs that never call PyTorch or CUDA.
  if (memory_capture_awaits_python() && !fork_warning_is_fatal()) {
    start_serving();
  }
  errno = error;
}

}  // namespace
}  // namespace gpuprof::agent

#pragma GCC visibility push(default)
extern "C" {

// The CUDA driver calls this as it initialises. One means success.
int InitializeInjection() noexcept {
  using namespace gpuprof::agent;
  offer_agent("NVTX_INJECTION64_PATH");
  cupti::begin_initialization();
  start_serving();
  driver_has_called = true;
  graph_hooks::install(end_window_for_exit);
  await_expected_capture();
  try {
    cupti::end_initialization();
  } catch (const std::exception&) {
    // Out of memory. CUDA must start all the same.
  }
  return 1;
}

// c10::memoryProfilingEnabled(), which PyTorch calls for each CPU allocation.
// By taking its place, a preloaded agent learns of the first.
bool _ZN3c1022memoryProfilingEnabledEv() {
  using namespace gpuprof::agent;
  static std::atomic<bool (*)()> real = nullptr;
  if (real.load(std::memory_order_acquire) == nullptr) {
    static_assert(std::string_view(__func__) ==
                  gpuprof::frameworks::kMemoryProfilingEnabled);
    void* found = allocator::find_in_c10(__func__);
    real = found != nullptr ? reinterpret_cast<bool (*)()>(found)
                            : +[] { return false; };
    // CUDA has threads anyway, but a job on the CPU may have none of its own.
    if (!fork_warning_is_fatal()) start_serving();
    // For a job that started CUDA before it imported PyTorch.
    if (driver_has_called) graph_hooks::install(end_window_for_exit);
    if (std::getenv(gpuprof::control::kCaptureMemoryVariable) != nullptr) {
      await_expected_capture();
    }
  }
  return real.load(std::memory_order_relaxed)();
}

// For injection.
void gpuprof_agent_start() noexcept { gpuprof::agent::start_serving(); }
}
#pragma GCC visibility pop
