#include "agent/allocator/snapshot.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <atomic>
#include <memory>

#include "agent/allocator/snapshot_reader.h"
#include "agent/process/loaded_objects.h"
#include "lib/frameworks/allocator_snapshot.h"

namespace gpuprof::agent::allocator {
namespace {

constexpr int kFileInput = 257;  // Py_file_input

struct Python {
  int (*is_initialized)();
  int (*take_gil)();
  void (*release_gil)(int);
  void* (*new_dict)();
  void* (*builtins)();
  int (*set_item)(void*, const char*, void*);
  void* (*get_item)(void*, const char*);
  void (*clear_dict)(void*);
  void* (*run)(const char*, int, void*, void*, void*);
  void (*clear_error)();
  void (*release)(void*);
};
Python python;

bool bind() {
  FunctionFinder find(RTLD_DEFAULT);
  find(python.is_initialized, "Py_IsInitialized");
  find(python.take_gil, "PyGILState_Ensure");
  find(python.release_gil, "PyGILState_Release");
  find(python.new_dict, "PyDict_New");
  find(python.builtins, "PyEval_GetBuiltins");
  find(python.set_item, "PyDict_SetItemString");
  find(python.get_item, "PyDict_GetItemString");
  find(python.clear_dict, "PyDict_Clear");
  find(python.run, "PyRun_StringFlags");
  find(python.clear_error, "PyErr_Clear");
  find(python.release, "Py_DecRef");
  return find.found_all() && bind_snapshot_reader();
}

// Of the thread that takes the GIL. There is one at most, and one that was left
// waiting can serve a later request.
enum class State { kNone, kWaiting, kUnwanted, kRunning, kDone };
std::atomic<State> thread_state = State::kNone;
std::atomic<Snapshot*> taken = nullptr;

void run_script() {
  void* scope = python.new_dict();
  if (scope != nullptr &&
      python.set_item(scope, "__builtins__", python.builtins()) == 0) {
    python.release(python.run(frameworks::kSnapshotScript, kFileInput, scope,
                              scope, nullptr));
    python.clear_error();
    void* result = python.get_item(scope, "result");
    delete taken.exchange(result == nullptr ? nullptr : read_snapshot(result));
    python.clear_dict(scope);
  }
  python.clear_error();
  python.release(scope);
}

// A Python that finalizes ends this thread by unwinding it, so the thread must
// own nothing.
void* with_gil(void* /*unused*/) {
  ::pthread_detach(::pthread_self());
  ::prctl(PR_SET_NAME, "gpuprof-gil");
  const int state = python.take_gil();
  State seen = thread_state;
  while (!thread_state.compare_exchange_weak(
      seen, seen == State::kWaiting ? State::kRunning : State::kNone)) {
  }
  if (seen == State::kWaiting) run_script();
  python.release_gil(state);
  if (seen == State::kWaiting) thread_state = State::kDone;
  return nullptr;
}

bool advance(State from, State to) {
  return thread_state.compare_exchange_strong(from, to);
}

}  // namespace

std::optional<Snapshot> take_snapshot(Nanos timeout,
                                      const std::function<bool()>& pump) {
  static const bool bound = bind();
  if (!bound || python.is_initialized() == 0) {
    return Snapshot{.error = "its Python cannot be called"};
  }
  advance(State::kDone, State::kNone);
  if (!advance(State::kUnwanted, State::kWaiting) &&
      advance(State::kNone, State::kWaiting)) {
    pthread_t thread{};
    if (::pthread_create(&thread, nullptr, with_gil, nullptr) != 0) {
      thread_state = State::kNone;
      return Snapshot{.error = "it cannot start a thread"};
    }
  }

  // The script may lose the GIL again, or wait for the allocator's lock.
  constexpr int kLongerOnceRunning = 4;
  const Nanos began = now();
  while (!advance(State::kDone, State::kNone)) {
    if (!pump() || now() - began > timeout * (thread_state == State::kWaiting
                                                  ? 1
                                                  : kLongerOnceRunning)) {
      advance(State::kWaiting, State::kUnwanted);
      return std::nullopt;
    }
  }
  const std::unique_ptr<Snapshot> result(taken.exchange(nullptr));
  if (!result) return Snapshot{.error = "the call was interrupted"};
  return std::move(*result);
}

void abandon_snapshot() { thread_state = State::kNone; }

}  // namespace gpuprof::agent::allocator
