#include "tests/fakecuda/driver/calls.h"

#include <cupti_runtime_cbid.h>
#include <dlfcn.h>
#include <pthread.h>

#include <mutex>
#include <string>

#include "tests/fakecuda/common.h"

namespace fakecuda {
namespace {

enum class State { kNew, kInitialising, kReady, kForked };

std::atomic<State> state = State::kNew;
std::atomic<Tracer*> attached = nullptr;
std::atomic<uint32_t> last_correlation = 0;

thread_local int depth = 0;
thread_local uint32_t correlation = 0;

void inject() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (path == nullptr || *path == '\0') return;
  // Like the real driver, carry on in silence without a tool that does not
  // load.
  void* tool = ::dlopen(path, RTLD_NOW);
  void* entry =
      tool != nullptr ? ::dlsym(tool, "InitializeInjection") : nullptr;
  if (entry != nullptr) reinterpret_cast<int (*)()>(entry)();
}

bool allowed_in_callbacks(const ApiCall& call) {
  if (call.domain == Domain::kDriver) {
    return call.id == DRIVER_ID(cuCtxSynchronize) ||
           call.id == DRIVER_ID(cuStreamSynchronize);
  }
  return call.id == CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020 ||
         call.id == CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020;
}

}  // namespace

CUresult initialise() {
  if (state == State::kReady) return CUDA_SUCCESS;
  if (state == State::kForked) return CUDA_ERROR_NOT_INITIALIZED;
  if (device_count() == 0) return CUDA_ERROR_NO_DEVICE;

  // Recursive, since the injected tool may itself call CUDA.
  static std::recursive_mutex mutex;
  const std::lock_guard lock(mutex);
  if (state != State::kNew) return CUDA_SUCCESS;
  state = State::kInitialising;
  ::pthread_atfork(nullptr, nullptr, [] { state = State::kForked; });
  start_event_thread();
  inject();
  state = State::kReady;
  if (Tracer* listener = tracer()) listener->on_initialised();
  return CUDA_SUCCESS;
}

void begin_call(ApiCall& call) {
  call.nested = depth++ > 0;
  if (!call.nested) {
    correlation = last_correlation.fetch_add(1, std::memory_order_relaxed) + 1;
  }
  call.correlation = correlation;
  if (current_callback() == Callback::kNone) {
    if (Tracer* listener = tracer()) listener->on_enter(call);
  } else if (!allowed_in_callbacks(call)) {
    rule_broken(call.domain == Domain::kDriver
                    ? "a callback made the driver call with id "
                    : "a callback made the runtime call with id ",
                std::to_string(call.id).c_str());
  }
}

void end_call(ApiCall& call) {
  Tracer* listener = tracer();
  if (listener != nullptr && current_callback() == Callback::kNone) {
    listener->on_exit(call);
  }
  --depth;
}

void attach(Tracer& tracer) {
  Tracer* before = attached.exchange(&tracer);
  if (before != nullptr && before != &tracer) {
    rule_broken("two copies of CUPTI are in use");
  }
}

Tracer* tracer() { return attached; }
uint32_t current_correlation() { return correlation; }
bool initialised() { return state == State::kReady; }
bool forked() { return state == State::kForked; }

Counters& counters() {
  static Counters all;
  return all;
}

Callback& current_callback() {
  thread_local Callback callback = Callback::kNone;
  return callback;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

}  // namespace fakecuda
