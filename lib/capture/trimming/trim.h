#pragma once

#include <algorithm>
#include <functional>
#include <istream>
#include <string_view>

#include "lib/os/clock.h"
#include "proto/capture.pb.h"

namespace gpuprof::capture {

// On the chunks' clock.
struct Window {
  Nanos from = 0;
  Nanos to = 0;

  // A step ends with a launch, which the next one must not get as well.
  bool holds(Nanos time) const { return time >= from && time < to; }
};

// For a repeated field.
template <typename Records, typename Predicate>
void keep_if(Records& records, Predicate is_kept) {
  records.erase(
      std::remove_if(records.begin(), records.end(), std::not_fn(is_kept)),
      records.end());
}

// Cuts a chunk's range, ticks and readings of GPUs to the window. Its tables
// stay whole, since later chunks need them.
void trim_to_window(v1::Chunk& chunk, Window window);

// Writes a capture again, cut to `steps`. Their times count from the start,
// which its producers share, and `counted_in` is the producer that made them,
// in the order of the file. Work on a GPU goes with its launch.
void trim_to_steps(std::istream& input, v1::CountedSteps steps,
                   std::size_t counted_in,
                   const std::function<void(std::string_view)>& output);

}  // namespace gpuprof::capture
