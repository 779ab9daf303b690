// Hooks in the vtables of torch.distributed's backends. Only there are a
// collective's tensors to be seen without having PyTorch box the inputs of
// every operator.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/bytes.h"
#include "lib/frameworks/collectives/c10d_names.h"

namespace gpuprof::agent::operators::backends {

// An intrusive_ptr as a result. Its copy constructor makes it be returned in
// memory, as PyTorch's is. It has no destructor, since PyTorch's exceptions
// must pass through a hook without running code of ours.
struct IntrusivePointer {
  // NOLINTNEXTLINE(modernize-use-equals-default)
  IntrusivePointer(const IntrusivePointer& other) : target(other.target) {}

  void* target;
};

// Called on the job's thread, before the method. `peer` is its second
// parameter.
using Listener = void (*)(const frameworks::c10d::BackendMethod& method,
                          Address input, int peer) noexcept;

// These two are for the agent's thread. No class is hooked until hook() has met
// it.
void enable(Listener listener);
void disable();
// In a forked child, where the hooks stay and do nothing.
void abandon();

// Hooks the class of this backend, if that is not yet done.
void hook(const void* backend) noexcept;

// How many collectives it has begun. Empty unless it is one for NCCL.
std::optional<std::uint64_t> nccl_sequence(void* backend) noexcept;
bool is_nccl(const void* backend) noexcept;

}  // namespace gpuprof::agent::operators::backends
