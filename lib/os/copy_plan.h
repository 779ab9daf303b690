// What to copy from a thread's memory at one instant, such as in an interrupt,
// where nothing can be decided along the way.
#pragma once

#include <span>
#include <vector>

#include "lib/os/memory.h"

namespace gpuprof::os {

// A linked list. Each node may point to an object of which a part is wanted
// too.
struct ListRequest {
  // Where the first node's address is. With `head_offset`, that is one step
  // further: at this offset in whatever `head` points to.
  Address head = 0;
  std::int32_t head_offset = -1;
  std::int32_t next_offset = 0;
  std::size_t node_size = 0;
  std::int32_t pointer_offset = 0;  // Its low three bits are ignored.
  std::int32_t pointee_offset = 0;
  std::size_t pointee_size = 0;
  // A node whose pointer is `marked` has a second, to an object of which one
  // word is wanted.
  Address marked = 0;
  std::int32_t second_pointer_offset = 0;
  std::int32_t word_offset = 0;

  bool done = false;  // Whether the first address could be read.
  Address first = 0;
  Address rest = 0;  // The first node that was not copied, or zero.
  // For each node its address, that word or zero, its bytes and its pointee's,
  // which are zeros if they could not be read. A pointee that the node before
  // has too is left undefined. They last until the next copy.
  std::span<const std::byte> records = {};

  static constexpr std::size_t kHeaderSize = 2 * sizeof(Address);
  std::size_t record_size() const {
    return kHeaderSize + node_size + pointee_size;
  }
  std::size_t count() const { return records.size() / record_size(); }
  Address address(std::size_t node) const {
    return load<Address>(&records[node * record_size()]);
  }
  Address word(std::size_t node) const {
    return load<Address>(&records[node * record_size() + sizeof(Address)]);
  }
  std::size_t position(std::size_t node) const {
    return node * record_size() + kHeaderSize;
  }
  std::span<const std::byte> pointee(std::size_t node) const {
    return records.subspan(position(node) + node_size, pointee_size);
  }
};

// The requests get their results. One that there is no room for is not done.
struct CopyPlan {
  std::vector<ReadRequest*> ranges;
  std::vector<ListRequest*> lists;
};

}  // namespace gpuprof::os
