// The ranks of one communicator, which meet in shared memory.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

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

  // For the one kernel of a group of sends and receives. It opens when each
  // peer's kernel with the other half has started.
  struct Exchange {
    int peer;
    bool is_send;
  };
  Gate next_gate(const std::vector<Exchange>& exchanges,
                 std::shared_ptr<const std::atomic<bool>> posted);

  // How long the slowest link among its ranks takes for so many bytes.
  uint64_t transfer_ns(double bus_bytes) const;

  // Every rank must call it. Null for a negative color.
  Communicator* split(int color, int key);

  // Gives every rank the root's bytes. The others wait here for the root.
  static constexpr size_t kMaxShared = 1024;
  void share(const void* input, void* output, size_t bytes, int root);

  // Opens every gate of this rank.
  void abort() { aborted_ = true; }

 private:
  struct Board;

  std::string name_;
  int size_;
  int rank_;
  Board* board_;
  uint64_t collectives_ = 0;
  uint64_t messages_ = 0;
  // By peer: its receives, and its sends.
  std::array<std::array<uint64_t, 2>, kMaxRanks> exchanges_{};
  std::atomic<bool> aborted_ = false;
};

}  // namespace fakecuda
