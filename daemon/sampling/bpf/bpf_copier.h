// Copies the stacks of a running thread without stopping it.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "lib/arch/cpu.h"
#include "lib/os/copy_plan.h"
#include "lib/os/ptrace/thread_stopper.h"

struct bpf_object;
struct Exchange;

namespace gpuprof::sampling {

// Has the kernel run a BPF program in an interrupt, on the CPU where a thread
// is running. Between calls nothing runs in the kernel, and the program is
// unloaded when its descriptors close, also by a kill.
//
// The kernel checks no right to the thread. So what was copied counts only if
// the process can still be read in the ordinary way afterwards. One thread at a
// time may use it.
class BpfCopier {
 public:
  // A thread, as the scheduler has it.
  struct Whereabouts {
    bool is_on_cpu = false;
    std::uint32_t cpu = 0;
    std::uint32_t host_tid = 0;
    std::uint64_t switches = 0;
    arch::Registers registers;  // Outdated if it is on a CPU.

    bool has_not_run_since(const Whereabouts& earlier) const {
      return !earlier.is_on_cpu && !is_on_cpu && switches == earlier.switches;
    }
  };

  struct Copy {
    arch::Registers registers;
    // The stack from the red zone up, as far as there is room and its pages are
    // present. The bytes last until the next copy.
    Address stack_start = 0;
    std::span<const std::byte> stack;
  };

  // Throws Error if BPF cannot be used.
  BpfCopier();

  // `file` is any open one in /proc/PID/task/TID. Empty if the thread is gone.
  std::optional<Whereabouts> find(int file);

  // Interrupts a thread that find() has just seen on a CPU, and carries out
  // the plan. Empty if it has left that CPU. The ids are for take_pauses().
  std::optional<Copy> interrupt(pid_t pid, pid_t tid, const Whereabouts& seen,
                                std::pair<Address, Address> stack_mapping,
                                const os::CopyPlan& plan);

  // The interrupts since the last call, by the program's own clock.
  std::vector<os::ThreadStopper::Pause> take_pauses() {
    return std::exchange(pauses_, {});
  }

 private:
  void send(const os::CopyPlan& plan);
  void receive(const os::CopyPlan& plan) const;
  arch::Registers registers() const;

  std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
  std::unique_ptr<Exchange, void (*)(Exchange*)> exchange_;
  int find_program_ = -1;
  int copy_program_ = -1;
  std::vector<os::ThreadStopper::Pause> pauses_;
};

}  // namespace gpuprof::sampling
