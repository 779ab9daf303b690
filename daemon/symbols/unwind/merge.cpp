#include "daemon/symbols/unwind/merge.h"

#include <algorithm>

namespace gpuprof::symbols {

std::vector<MergedFrame> merge(const NativeStack& native,
                               std::span<const Address> anchors) {
  std::vector<MergedFrame> merged;
  merged.reserve(native.frames.size() + anchors.size());
  std::size_t next = 0;
  const auto add_python_above = [&](Address address) {
    for (; next < anchors.size() && anchors[next] >= address; ++next) {
      merged.push_back({true, next});
    }
  };

  // The outermost frame that was found has no known extent, so what lies above
  // its stack pointer may be its caller's.
  if (!native.reached_root && !native.frames.empty()) {
    add_python_above(native.frames.back().sp);
  }
  for (std::size_t i = native.frames.size(); i-- > 0;) {
    merged.push_back({false, i});
    // A gap reaches down to the frame below it, whose extent is unknown.
    const bool is_gap = native.frames[i].pc == 0 && i > 0;
    add_python_above(native.frames[is_gap ? i - 1 : i].sp);
  }
  add_python_above(0);
  return merged;
}

std::vector<Address> anchors_by_count(std::span<const Address> evaluators,
                                      std::size_t python_frames,
                                      bool reached_root) {
  // The innermost evaluator may be just entering or leaving, so count from the
  // root where there is one. Frames left over go before all native frames.
  const std::size_t matched = std::min(evaluators.size(), python_frames);
  std::vector<Address> anchors(python_frames, ~Address{0});
  if (reached_root && matched > 0) {
    std::ranges::fill(anchors, evaluators[matched - 1]);
    std::ranges::copy(evaluators.first(matched), anchors.begin());
  } else {
    std::ranges::copy_backward(evaluators.last(matched), anchors.end());
  }
  return anchors;
}

}  // namespace gpuprof::symbols
