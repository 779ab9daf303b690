#include "agent/stacks/native_stack.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <atomic>

namespace gpuprof::agent {
namespace {

// The executable segment of one object.
struct Code {
  std::atomic<Address> start = 0;
  std::atomic<Address> end = 0;

  bool holds(Address address) const {
    return address >= start.load(std::memory_order_relaxed) &&
           address < end.load(std::memory_order_relaxed);
  }

  void find(const void* inside) {
    std::pair search(this, reinterpret_cast<Address>(inside));
    ::dl_iterate_phdr(
        [](dl_phdr_info* object, std::size_t, void* data) {
          const auto [code, address] =
              *static_cast<std::pair<Code*, Address>*>(data);
          for (const auto& segment :
               std::span(object->dlpi_phdr, object->dlpi_phnum)) {
            const Address begin = object->dlpi_addr + segment.p_vaddr;
            if (segment.p_type != PT_LOAD ||
                address - begin >= segment.p_memsz) {
              continue;
            }
            code->start = begin;
            code->end = begin + segment.p_memsz;
            return 1;
          }
          return 0;
        },
        &search);
  }
};

constinit Code interpreter;
constinit Code agent;
constinit Code hidden;

}  // namespace

void prepare_native_stacks() {
  interpreter.find(::dlsym(RTLD_DEFAULT, "PyEval_EvalCode"));
  agent.find(reinterpret_cast<const void*>(&prepare_native_stacks));
}

void hide_from_native_stacks(const void* address) { hidden.find(address); }

void NativeStack::capture() {
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        auto& stack = *static_cast<NativeStack*>(data);
        const Address pc = _Unwind_GetIP(context);
        if (pc == 0 || interpreter.holds(pc) || stack.size_ == kMaxFrames) {
          return _URC_END_OF_STACK;
        }
        stack.frames_[stack.size_++] = pc - 1;
        if (agent.holds(pc) || hidden.holds(pc)) stack.size_ = 0;
        return _URC_NO_REASON;
      },
      this);
}

}  // namespace gpuprof::agent
