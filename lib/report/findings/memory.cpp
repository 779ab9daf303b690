// Findings about memory in words.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

std::string allocator_text(const profile::Frame* place) {
  return place == nullptr ? "code without a Python line" : place_text(*place);
}

std::string holders_text(const analysis::FailedAllocation& failure) {
  constexpr std::size_t kListed = 3;
  std::map<std::string, std::uint64_t> by_place;
  for (const auto& [place, predates_capture, bytes] : failure.holders) {
    by_place[predates_capture ? "before the capture" : allocator_text(place)] +=
        bytes;
  }
  std::vector<std::pair<std::uint64_t, std::string>> largest;
  largest.reserve(by_place.size());
  for (const auto& [place, bytes] : by_place) {
    largest.emplace_back(bytes, place);
  }
  std::ranges::sort(largest, std::greater());
  std::vector<std::string> parts;
  for (const auto& [bytes, place] : largest) {
    if (parts.size() == kListed) break;
    parts.push_back(fmt::format("{} from {}", bytes_text(bytes), place));
  }
  return parts.empty()
             ? ""
             : fmt::format(" The largest holders: {}.", fmt::join(parts, ", "));
}

std::string reserve_text(const analysis::FailedAllocation::Reserve& reserve) {
  if (reserve.is_fragmented) {
    return fmt::format(
        " Fragmentation is the cause: {} was free, but in smaller pieces. Try "
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        bytes_text(reserve.free));
  }
  return fmt::format(
      " Fragmentation alone does not explain it: {} was in use, and only {} "
      "free within what PyTorch had reserved.",
      bytes_text(reserve.in_use), bytes_text(reserve.free));
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::FailedAllocation& failure) {
  const std::uint64_t count = failure.pool->failure_count;
  return {fmt::format(
      "{} asked for {} of {}, and there was no room{}.{}{}",
      allocator_text(finding.place), bytes_text(finding.bytes),
      pool_text(*failure.pool),
      count > 1 ? fmt::format(" (the last of {} failures)", count) : "",
      holders_text(failure),
      failure.reserve ? reserve_text(*failure.reserve) : "")};
}

Wording wording(const analysis::Finding& finding, const analysis::Leak& leak) {
  return {fmt::format(
      "{}{} keeps adding to {}: {} in {} blocks over {:.1f} s, still held. "
      "Look for a list or dict that collects them, and bound it, or keep only "
      ".item() of each.",
      allocator_text(finding.place),
      leak.caller == nullptr
          ? ""
          : fmt::format(", called from {},", place_text(*leak.caller)),
      pool_text(*leak.pool), bytes_text(finding.bytes), leak.blocks,
      to_seconds(leak.duration))};
}

Wording wording(const analysis::Finding& finding,
                const analysis::ReferenceCycle& cycle) {
  return {fmt::format(
      "{} makes tensors that only the garbage collector frees: {} of {} in {} "
      "blocks. A reference cycle holds them; break it, or delete them when "
      "they are done.",
      allocator_text(finding.place), bytes_text(finding.bytes),
      pool_text(*cycle.pool), cycle.blocks)};
}

Wording wording(const analysis::Finding& finding,
                const analysis::MemoryPeak& peak) {
  const profile::MemoryLevel& level = peak.pool->peak;
  return {fmt::format("{} holds {} when {} peaks at {}, {:.1f} s in.",
                      allocator_text(finding.place), bytes_text(finding.bytes),
                      pool_text(*peak.pool), bytes_text(level.allocated),
                      to_seconds(level.time))};
}

}  // namespace gpuprof::report
