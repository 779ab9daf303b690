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
  std::array<uint64_t, kMaxRanks> link_speeds;
  // By rank, its peer, and whether it sends.
  std::array<std::array<std::array<Arrival, 2>, kMaxRanks>, kMaxRanks> halves;
  std::array<std::array<Arrival, kMaxRanks>, kRounds> rounds;
  std::array<Message, 16 * kRounds> messages;  // More than a queue holds.
};

Communicator::Communicator(const char* name, int size, int rank)
    : name_(name), size_(size), rank_(rank) {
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
  board_->link_speeds[rank] = setting("FAKECUDA_LINK_MBPS", 100'000);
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
          number = ++collectives_](uint64_t start) {
    if (aborted_) return now();
    if (!*posted) return kNever;
    auto& round = board_->rounds[number % Board::kRounds];
    if (Board::Arrival& own = round[rank_]; own.number != number) {
      own.signature = signature;
      own.time = start;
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

Gate Communicator::next_gate(const std::vector<Exchange>& exchanges,
                             std::shared_ptr<const std::atomic<bool>> posted) {
  std::vector<std::pair<Exchange, uint64_t>> numbered;
  numbered.reserve(exchanges.size());
  for (const Exchange& one : exchanges) {
    numbered.emplace_back(one, ++exchanges_.at(one.peer)[one.is_send ? 1 : 0]);
  }
  return [this, numbered, posted = std::move(posted)](uint64_t start) {
    if (aborted_) return now();
    if (!*posted) return kNever;
    for (const auto& [one, number] : numbered) {
      Board::Arrival& own =
          board_->halves[rank_][one.peer][one.is_send ? 1 : 0];
      if (own.number >= number) continue;
      own.time = start;
      own.number = number;
    }
    uint64_t latest = start;
    for (const auto& [one, number] : numbered) {
      const Board::Arrival& other =
          board_->halves[one.peer][rank_][one.is_send ? 0 : 1];
      if (other.number < number) return kNever;
      latest = std::max(latest, other.time.load());
    }
    return latest;
  };
}

uint64_t Communicator::transfer_ns(double bus_bytes) const {
  const auto& speeds = board_->link_speeds;
  const uint64_t slowest =
      *std::min_element(speeds.begin(), speeds.begin() + size_);
  return static_cast<uint64_t>(1000 * bus_bytes / static_cast<double>(slowest));
}

Communicator* Communicator::split(int color, int key) {
  std::vector<std::pair<int, int>> members;  // Their keys and ranks.
  for (int rank = 0; rank < size_; ++rank) {
    std::array<int, 2> theirs = {color, key};
    share(theirs.data(), theirs.data(), sizeof theirs, rank);
    if (theirs[0] == color) members.emplace_back(theirs[1], rank);
  }
  if (color < 0) return nullptr;
  std::sort(members.begin(), members.end());
  const std::string name =
      name_ + '-' + std::to_string(messages_) + '-' + std::to_string(color);
  return new Communicator(
      name.c_str(), static_cast<int>(members.size()),
      static_cast<int>(
          std::find(members.begin(), members.end(), std::pair(key, rank_)) -
          members.begin()));
}

}  // namespace fakecuda
