// Puts Python and native frames in one order, by where they lie on the C stack.
#pragma once

#include <span>
#include <vector>

#include "daemon/symbols/unwind/unwinder.h"

namespace gpuprof::symbols {

struct MergedFrame {
  bool is_python;
  std::size_t index;  // Into the anchors, or into the native frames.

  bool operator==(const MergedFrame&) const = default;
};

// `anchors` has an address for each Python frame, outermost first, within the
// native frame that evaluates it. The result is outermost first too.
std::vector<MergedFrame> merge(const NativeStack& native,
                               std::span<const Address> anchors);

// Anchors for Python 3.8 and 3.9, which leave nothing on the C stack but call
// the evaluator once for each frame. `evaluators` has the stack pointers of
// those calls, outermost first.
std::vector<Address> anchors_by_count(std::span<const Address> evaluators,
                                      std::size_t python_frames,
                                      bool reached_root);

}  // namespace gpuprof::symbols
