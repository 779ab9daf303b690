#include "agent/operators/operators.h"

#include <cstdlib>

#include "agent/journal/journal.h"
#include "agent/operators/callbacks.h"
#include "agent/operators/collectives.h"
#include "agent/process/loaded_objects.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent::operators {
namespace {

// Never destroyed: callbacks run until the process is gone.
std::atomic<const Environment*> known = nullptr;
// Zero where none is registered. A forked child inherits its parent's.
constinit std::array<std::uint64_t, 4> handles = {};
bool is_settled = false;  // For this window.

void remove_callbacks(const Libtorch& torch) {
  for (std::uint64_t& handle : handles) {
    if (handle != 0) torch.remove_callback(std::exchange(handle, 0));
  }
}

}  // namespace

void install(const cpython::Runtime& python, const Request& request,
             void (*at_exit)()) {
  if (is_settled) return;
  if (known == nullptr) {
    const auto paths = loaded_objects(frameworks::kTorchCpuLibrary);
    if (paths.empty()) return;
    is_settled = true;
    const OwnFrames frames(python);
    if (frames.is_finalizing()) return;
    const std::optional<Libtorch> torch = find_libtorch(paths.front());
    if (!torch) return journal::notify({NoticeCode::kOperatorsNotHooked});
    known = new Environment{*torch, frames, paths.front()};
    std::atexit(at_exit);
  }
  is_settled = true;
  const Environment& environment = *known;
  const Libtorch& torch = environment.torch;
  if (!torch.layout) {
    journal::notify({NoticeCode::kBackwardNotTied});
  } else if (request.shapes && !torch.tensors) {
    journal::notify({NoticeCode::kShapesNotRead});
  }
  const Detail detail =
      request.shapes && torch.tensors ? Detail::kShapes : Detail::kNames;
  const std::array callbacks = callbacks_for(environment, detail);
  set_detail(detail);
  if (request.collectives) collectives::install(torch, environment.path);
  const ForkGuard guard;
  remove_callbacks(torch);
  std::ranges::transform(callbacks, handles.begin(), torch.add_callback);
}

void remove(bool is_exiting) {
  set_detail(Detail::kOff);
  (is_exiting ? collectives::abandon : collectives::remove)();
  if (!std::exchange(is_settled, false) || known == nullptr || is_exiting) {
    return;
  }
  const ForkGuard guard;
  remove_callbacks(known.load()->torch);
}

const Libtorch* libtorch() {
  const Environment* environment = known;
  return environment != nullptr ? &environment->torch : nullptr;
}

// After each change, a thread takes a lock of PyTorch's to learn of it. Another
// may hold that lock as the fork happens, so the child must have no need of it.
// That is also why it keeps the callbacks, which then return at once.
void before_fork() {
  if (const Environment* environment = known) {
    environment->torch.refresh_thread();
  }
}

void abandon() {
  set_detail(Detail::kOff);
  collectives::abandon();
  is_settled = false;
}

}  // namespace gpuprof::agent::operators
