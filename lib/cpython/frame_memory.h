#pragma once

#include <vector>

#include "lib/os/copy_plan.h"

namespace gpuprof::cpython {

// Two copies of the memory that holds a thread's frames, one from just before
// the pivot (the read of the current frame's address) and one from just after.
// A field that is the same in both had that value at the pivot.
//
// A system call costs more than the bytes, so this class learns which ranges
// are used and reads them all in one call. Anything else is fetched when asked
// for. It belongs to one StackReader.
class FrameMemory {
 public:
  // Where some bytes lie in both copies. Valid until the next take().
  using Position = std::size_t;

  explicit FrameMemory(os::Memory& memory) : memory_(memory) {}

  // Reads `before` if it is given, the ranges, `pivot`, and the ranges again if
  // `twice`. The range that holds `hot` changes fastest, and is read closest to
  // the pivot.
  void take(os::ReadRequest* before, os::ReadRequest& pivot, bool twice,
            Address hot);

  // Instead of take(): the first copy is made of lists that were copied
  // elsewhere. find() must be asked for a list's nodes in order.
  void clear();
  void adopt(const os::ListRequest& list);

  // Frees the copies. The next take() has to learn the ranges again.
  void release();

  std::optional<Position> find(Address address, std::size_t size) {
    if (recent_ < ranges_.size() && ranges_[recent_].holds(address, size)) {
      return ranges_[recent_].use(address, size);
    }
    return search(address, size);
  }

  // Whether the positions from before the last take() still hold.
  bool kept_positions() const { return kept_positions_; }

  // Takes the second copy now, unless take() made one and nothing has been
  // fetched since.
  void complete_second_copy();

  // A later find() invalidates these pointers, but not the positions.
  const std::byte* first(Position position) const { return &first_[position]; }
  const std::byte* second(Position position) const {
    return &second_[position];
  }

 private:
  struct Range {
    Address start = 0;
    Address end = 0;
    Position position = 0;
    bool readable = true;
    Address used_start = ~Address{0};
    Address used_end = 0;

    bool holds(Address address, std::size_t size) const {
      return readable && address >= start && address < end &&
             size <= end - address;
    }
    Position use(Address address, std::size_t size) {
      used_start = std::min(used_start, address);
      used_end = std::max(used_end, address + size);
      return position + (address - start);
    }
  };

  void replan();
  std::optional<Position> search(Address address, std::size_t size);
  std::optional<Position> fetch(Address address, std::size_t size);
  void request(const Range& range, std::vector<std::byte>& copy);
  void blank_failures(std::size_t first_request);

  os::Memory& memory_;
  std::vector<Range> ranges_;  // The planned ones by address, then the fetched.
  std::size_t planned_ = 0;
  std::size_t recent_ = 0;
  std::size_t size_ = 0;
  int takes_since_pruning_ = 0;
  bool kept_positions_ = false;
  bool has_second_ = false;
  std::vector<std::byte> first_;
  std::vector<std::byte> second_;
  std::vector<os::ReadRequest> requests_;
};

}  // namespace gpuprof::cpython
