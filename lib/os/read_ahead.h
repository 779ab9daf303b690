#pragma once

#include <vector>

#include "lib/os/memory.h"

namespace gpuprof::os {

// Makes one system call of a round of reads that keeps repeating itself.
// Callers see what they would have seen without it: the reads are made in the
// order in which they are then asked for, and from the first surprise on, each
// is made when asked for. For one thread at a time.
class ReadAhead final : public Memory {
 public:
  explicit ReadAhead(Memory& memory) : memory_(memory) {}

  // Outside a round, reads only pass through.
  void begin_round();
  void end_round();

  std::size_t read_some(Address address, std::span<std::byte> into) override;
  void read_all(std::span<ReadRequest> requests) override;

 private:
  using Range = std::pair<Address, std::size_t>;

  Memory& memory_;
  bool is_in_round_ = false;
  std::vector<Range> asked_;  // In this round.
  std::vector<Range> expected_;
  // For `expected_`, once that has been asked for twice in a row.
  std::vector<ReadRequest> plan_;
  std::vector<std::byte> bytes_;
  std::span<const ReadRequest> ahead_;  // Read, and not yet asked for.
};

}  // namespace gpuprof::os
