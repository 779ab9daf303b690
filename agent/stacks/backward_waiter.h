#pragma once

#include <unordered_map>

#include "agent/data/tables.h"
#include "agent/process/own_memory.h"
#include "agent/stacks/scopes.h"
#include "lib/cpython/interpreters.h"

namespace gpuprof::agent {

// Finds the thread that is waiting in PyTorch's backward(), on whose behalf the
// autograd threads launch their kernels. It runs on whichever thread holds the
// journal's lock.
class BackwardWaiter {
 public:
  // `runtime` must outlive it.
  explicit BackwardWaiter(const cpython::Runtime& runtime);

  // Its stack and "[inferred]". Zero unless exactly one thread is waiting.
  std::uint32_t intern(Tables& tables, Nanos time, int graph_task);

  // Another thread has run Python, and so the waiter may have moved on.
  void invalidate() { last_used_ = 0; }

  // To be called when the tables start anew.
  void forget();

 private:
  // A walk reads many small pieces of a few pages.
  class Pages final : public os::Memory {
   public:
    explicit Pages(os::Memory& memory) : memory_(memory) {}
    std::size_t read_some(Address address, std::span<std::byte> into) override;
    void drop() { size_ = 0; }

   private:
    os::Memory& memory_;
    std::array<std::byte, 4096> bytes_{};
    Address start_ = 0;
    std::size_t size_ = 0;
  };

  std::uint32_t look(Tables& tables, Nanos time);
  std::optional<std::size_t> fingerprint(const cpython::ThreadStateId& thread);
  bool is_backward(Address code);

  const cpython::Runtime& runtime_;
  CheckedMemory memory_;
  Pages pages_{memory_};
  cpython::CodeCache codes_;
  std::vector<cpython::ThreadStateId> callers_;  // Of backward(), lately.
  std::unordered_map<Address, bool> backward_codes_;
  std::unordered_map<std::size_t, std::uint32_t> stacks_;  // By fingerprint.
  std::uint32_t stack_ = 0;
  int graph_task_ = kNoGraphTask;  // For which `stack_` was looked up.
  Nanos last_used_ = 0;
  long switches_ = 0;
  Nanos next_search_ = 0;
};

}  // namespace gpuprof::agent
