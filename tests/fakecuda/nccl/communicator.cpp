#include "tests/fakecuda/nccl/communicator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "tests/fakecuda/common.h"

namespace fakecuda {

// All zeros at first.
struct Communicator::Board {
  struct Arrival {
    std::atomic<uint64_t> number;  // From 1, and written last.
    std::atomic<uint64_t> signature;
    std::atomic<uint64_t> time;
  };
  struct Message {
    std::atomic<uint64_t> number;
    std::array<char, kMaxShared> bytes;
  };
  // A rank is never more than one collective ahead of another, on each stream.
  static constexpr size_t kRounds = 256;

  std::atomic<int> joined;
  std::array<std::array<Arrival, kMaxRanks>, kRounds> rounds;
  std::array<Message, 16 * kRounds> messages;  // More than a queue holds.
};

Communicator::Communicator(const char* name, int size, int rank)
    : size_(size), rank_(rank) {
  const int file = ::shm_open(name, O_RDWR | O_CREAT, 0600);
  void* shared = size > kMaxRanks || ::ftruncate(file, sizeof(Board)) != 0
                     ? MAP_FAILED
                     : ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE,
                              MAP_SHARED, file, 0);
  if (shared == MAP_FAILED) {
    rule_broken("no communicator can be made of ", name);
  }
  ::close(file);
  board_ = static_cast<Board*>(shared);
  if (++board_->joined == size) ::shm_unlink(name);
  while (board_->joined < size) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Communicator::share(const void* input, void* output, size_t bytes,
                         int root) {
  Board::Message& message =
      board_->messages[++messages_ % board_->messages.size()];
  if (root == rank_) {
    std::memcpy(message.bytes.data(), input, bytes);
    message.number = messages_;
  }
  while (message.number != messages_ && !aborted_) std::this_thread::yield();
  std::memcpy(output, message.bytes.data(), bytes);
}

Gate Communicator::next_gate(uint64_t signature,
                             std::shared_ptr<const std::atomic<bool>> posted) {
  return [this, signature, posted = std::move(posted),
          number = ++collectives_](uint64_t) {
    if (aborted_) return now();
    if (!*posted) return kNever;
    auto& round = board_->rounds[number % Board::kRounds];
    if (Board::Arrival& own = round[rank_]; own.number != number) {
      own.signature = signature;
      own.time = now();
      own.number = number;
    }
    uint64_t latest = 0;
    for (int rank = 0; rank < size_; ++rank) {
      if (round[rank].number != number || round[rank].signature != signature) {
        return kNever;
      }
      latest = std::max(latest, round[rank].time.load());
    }
    return latest;
  };
}

}  // namespace fakecuda
