#pragma once

#include <ucontext.h>

#include "daemon/sampling/address_space.h"
#include "tests/unit/symbols/specimens.h"

namespace gpuprof::symbols {

// This thread's own stack, copied from within the specimen "symbols-only".
struct OwnStack {
  StackCopy stack;
  std::shared_ptr<const CodeMap> code;

  OwnStack() {
    call_through("symbols-only", [this] {
      const os::Process self = os::Process::self();
      os::RemoteMemory memory(self.pid());
      sampling::ModuleCache modules;
      sampling::AddressSpace space(self, memory, modules, 0);
      space.refresh({}, 0);
      code = space.code();

      ucontext_t context{};
      ::getcontext(&context);
#if defined(__x86_64__)
      const auto& values = context.uc_mcontext.gregs;
      arch::Registers registers(values[REG_RSP], values[REG_RIP]);
      registers.set(arch::Registers::kFramePointer, values[REG_RBP]);
#else
      const mcontext_t& values = context.uc_mcontext;
      arch::Registers registers(values.sp, values.pc);
      registers.set(arch::Registers::kFramePointer, values.regs[29]);
#endif
      space.copy_stack(registers, stack);
    });
  }
};

}  // namespace gpuprof::symbols
