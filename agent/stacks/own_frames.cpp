#include "agent/stacks/own_frames.h"

#include <dlfcn.h>

#include "agent/process/loaded_objects.h"
#include "agent/process/own_memory.h"
#include "lib/cpython/frame_fields.h"

namespace gpuprof::agent {

OwnFrames::OwnFrames(const cpython::Runtime& runtime)
    : layout_(runtime.layout) {
  FunctionFinder find(RTLD_DEFAULT);
  find(thread_state_, "PyGILState_GetThisThreadState");
  find(is_finalizing_,
       runtime.version.minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
  // With two copies of CPython, the symbols may be those of the other.
  if (!find.found_all() || ::dlsym(RTLD_DEFAULT, "PyCode_Type") == nullptr ||
      ::dlsym(RTLD_DEFAULT, "_PyRuntime") != pointer_to(runtime.address)) {
    thread_state_ = nullptr;
  }
}

Address OwnFrames::thread_state() const {
  // Finalization frees the states of the other threads.
  if (thread_state_ == nullptr || is_finalizing_() != 0) return 0;
  return reinterpret_cast<Address>(thread_state_());
}

Address OwnFrames::current_frame(Address thread_state) const {
  const std::byte* state = pointer_to(thread_state);
  return layout_.thread_frame != cpython::kAbsent
             ? load<Address>(state, layout_.thread_frame)
             : load<Address>(
                   pointer_to(load<Address>(state, layout_.thread_cframe)),
                   layout_.cframe_frame);
}

Anchor OwnFrames::anchor() const {
  const Address state = thread_state();
  for (Address frame = state == 0 ? 0 : current_frame(state); frame != 0;) {
    const cpython::FrameFields fields(pointer_to(frame), layout_);
    if (fields.code() != 0 && !fields.is_entry_shim()) {
      return {frame, fields.code(), fields.instruction()};
    }
    frame = fields.previous();
  }
  return {};
}

}  // namespace gpuprof::agent
