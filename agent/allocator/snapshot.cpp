#include "agent/allocator/snapshot.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "agent/process/loaded_objects.h"

namespace gpuprof::agent::allocator {
namespace {

// It neither imports PyTorch nor starts CUDA, and leaves the history's settings
// alone.
constexpr const char* kScript = R"(
import json, sys
def describe():
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return {"error": "it has not used CUDA through PyTorch"}
    stacks, segments = {}, []
    for segment in torch.cuda.memory._snapshot()["segments"]:
        blocks = []
        for block in segment["blocks"]:
            frames = tuple((f["name"], f["filename"], f["line"]) for f in block.get("frames", ()))
            blocks.append((block["size"], block["requested_size"], block["state"], stacks.setdefault(frames, len(stacks))))
        keys = "device", "address", "stream", "segment_type", "segment_pool_id", "is_expandable"
        segments.append({"blocks": blocks, **{key: segment[key] for key in keys if key in segment}})
    return {"segments": segments, "stacks": list(stacks)}
try:
    result = json.dumps(describe())
except Exception as error:
    result = json.dumps({"error": "PyTorch says: " + str(error)})
)";
constexpr int kFileInput = 257;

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
  const char* (*as_utf8)(void*);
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
  find(python.as_utf8, "PyUnicode_AsUTF8");
  find(python.clear_error, "PyErr_Clear");
  find(python.release, "Py_DecRef");
  return find.found_all();
}

// There is one such thread at most. One that was left waiting can be wanted
// again.
enum class Step { kNone, kWaiting, kUnwanted, kRunning, kDone };
std::atomic<Step> step = Step::kNone;
std::atomic<char*> text = nullptr;

void run_script() {
  void* scope = python.new_dict();
  if (scope != nullptr &&
      python.set_item(scope, "__builtins__", python.builtins()) == 0) {
    python.release(python.run(kScript, kFileInput, scope, scope, nullptr));
    python.clear_error();
    void* result = python.get_item(scope, "result");
    const char* utf8 = result == nullptr ? nullptr : python.as_utf8(result);
    std::free(text.exchange(utf8 == nullptr ? nullptr : ::strdup(utf8)));
    python.clear_dict(scope);
  }
  python.clear_error();
  python.release(scope);
}

// A Python that finalizes ends this thread by unwinding it, so it owns nothing.
void* with_gil(void* /*unused*/) {
  ::pthread_detach(::pthread_self());
  ::prctl(PR_SET_NAME, "gpuprof-gil");
  const int state = python.take_gil();
  Step seen = step;
  while (!step.compare_exchange_weak(
      seen, seen == Step::kWaiting ? Step::kRunning : Step::kNone)) {
  }
  if (seen == Step::kWaiting) run_script();
  python.release_gil(state);
  if (seen == Step::kWaiting) step = Step::kDone;
  return nullptr;
}

bool advance(Step from, Step to) {
  return step.compare_exchange_strong(from, to);
}

}  // namespace

std::optional<std::string> take_snapshot(
    Nanos patience, const std::function<bool()>& pass_time) {
  static const bool bound = bind();
  if (!bound || python.is_initialized() == 0) {
    return R"({"error": "its Python cannot be called"})";
  }
  advance(Step::kDone, Step::kNone);
  if (!advance(Step::kUnwanted, Step::kWaiting) &&
      advance(Step::kNone, Step::kWaiting)) {
    pthread_t thread{};
    if (::pthread_create(&thread, nullptr, with_gil, nullptr) != 0) {
      step = Step::kNone;
      return R"({"error": "it cannot start a thread"})";
    }
  }

  // The script may lose the GIL again, or wait for the allocator's lock.
  constexpr int kLongerOnceRunning = 4;
  const Nanos began = now();
  while (!advance(Step::kDone, Step::kNone)) {
    if (!pass_time() ||
        now() - began >
            patience * (step == Step::kWaiting ? 1 : kLongerOnceRunning)) {
      advance(Step::kWaiting, Step::kUnwanted);
      return std::nullopt;
    }
  }
  const std::unique_ptr<char, decltype(&std::free)> result(
      text.exchange(nullptr), std::free);
  return result ? result.get() : R"({"error": "the call was interrupted"})";
}

void abandon_snapshot() { step = Step::kNone; }

}  // namespace gpuprof::agent::allocator
