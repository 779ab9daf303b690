// The ranks of one communicator, which meet in shared memory.
#pragma once

#include <atomic>
#include <memory>

#include "tests/fakecuda/driver/tracing.h"

namespace fakecuda {

class Communicator {
 public:
  static constexpr int kMaxRanks = 64;

  // Returns once all `size` ranks have come with this name.
  Communicator(const char* name, int size, int rank);

  int size() const { return size_; }
  int rank() const { return rank_; }

  // For the kernel of the next collective. It opens when every rank's kernel
  // has started with the same `signature`, and each has been `posted`.
  // Collectives that do not match hang, as NCCL's do.
  Gate next_gate(uint64_t signature,
                 std::shared_ptr<const std::atomic<bool>> posted);

  // Gives every rank the root's bytes. The others wait here for the root.
  static constexpr size_t kMaxShared = 1024;
  void share(const void* input, void* output, size_t bytes, int root);

  // Opens every gate of this rank.
  void abort() { aborted_ = true; }

 private:
  struct Board;

  int size_;
  int rank_;
  Board* board_;
  uint64_t collectives_ = 0;
  uint64_t messages_ = 0;
  std::atomic<bool> aborted_ = false;
};

}  // namespace fakecuda
