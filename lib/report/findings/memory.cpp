// Findings about memory in words.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/owners.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

using GapVerdict = analysis::FailedAllocation::Reserve::Verdict;

std::string allocator_text(const profile::Frame* place) {
  return place == nullptr ? "code without a Python line" : place_text(*place);
}

std::string holders_text(const analysis::FailedAllocation& failure) {
  constexpr std::size_t kListed = 3;
  std::map<std::string, std::uint64_t> by_place;
  for (const auto& [place, predates_capture, bytes] : failure.holders) {
    by_place[!predates_capture  ? allocator_text(place)
             : place == nullptr ? "before the capture"
                                : std::string(owner_text(place->name))] +=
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
  if (reserve.verdict == GapVerdict::kStillGrowing) {
    return fmt::format(
        " Another {} was free in smaller pieces, but the job was still "
        "growing, "
        "so that may not have lasted.",
        bytes_text(reserve.free));
  }
  if (reserve.verdict == GapVerdict::kFragmented) {
    return fmt::format(
        " Fragmentation is the cause: {} was free, but in smaller pieces.",
        bytes_text(reserve.free));
  }
  return fmt::format(
      " Fragmentation alone does not explain it: {} was in use, and only {} "
      "free within what PyTorch had reserved.",
      bytes_text(reserve.in_use), bytes_text(reserve.free));
}

std::string leak_text(const analysis::Leak& leak, const profile::Frame* place,
                      std::uint64_t bytes) {
  const std::string who =
      allocator_text(place) +
      (leak.caller == nullptr
           ? ""
           : fmt::format(", called from {},", place_text(*leak.caller)));
  const bool is_estimate = leak.pool->is_sampled;
  const std::string amount = (is_estimate ? "about " : "") + bytes_text(bytes);
  const std::string pool = pool_text(*leak.pool);
  const double seconds = to_seconds(leak.duration);
  switch (leak.form) {
    case analysis::Leak::Form::kGraph:
      return fmt::format(
          "every step's autograd graph, up to {}, stays in {}{}: {} over "
          "{:.1f} "
          "s.",
          who, pool, is_estimate ? "" : " with the tensors that it saved",
          amount, seconds);
    case analysis::Leak::Form::kGrowingBlock:
      return fmt::format(
          "{} keeps making one block of {} larger: by {} over {:.1f} s.", who,
          pool, amount, seconds);
    case analysis::Leak::Form::kBlocks:
      break;
  }
  return fmt::format(
      "{} keeps adding to {}: {}{} over {:.1f} s, still held.", who, pool,
      amount, is_estimate ? "" : fmt::format(" in {} blocks", leak.blocks),
      seconds);
}

std::string leak_advice(const analysis::Leak& leak) {
  switch (leak.form) {
    case analysis::Leak::Form::kGraph:
      return "Something keeps a result that requires grad, as `total += loss` "
             "does. Keep loss.item() instead, and evaluate under "
             "torch.no_grad().";
    case analysis::Leak::Form::kGrowingBlock:
      return "Keep only the latest part of what it accumulates, or write the "
             "rest out.";
    case analysis::Leak::Form::kBlocks:
      break;
  }
  return leak.pool->is_sampled
             ? "Look for a list, dict or cache that collects what this line "
               "makes, and bound it; or for native objects that are never "
               "freed."
             : "Look for a list or dict that collects them, and bound it, or "
               "keep only .item() of each.";
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::FailedAllocation& failure) {
  const std::uint64_t count = failure.pool->failure_count;
  const auto& by_leak = failure.by_leak;
  const std::string request = fmt::format(
      "{} asked for {} of {}, and there was no room{}",
      allocator_text(by_leak ? by_leak->requester : finding.place),
      bytes_text(finding.bytes), pool_text(*failure.pool),
      count > 1 ? fmt::format(" (the last of {} failures)", count) : "");
  if (by_leak) {
    return {
        fmt::format("{}, because of a leak: {}", request,
                    leak_text(by_leak->leak, finding.place, by_leak->bytes)),
        leak_advice(by_leak->leak)};
  }
  const auto& reserve = failure.reserve;
  return {fmt::format("{}.{}{}", request, holders_text(failure),
                      reserve ? reserve_text(*reserve) : ""),
          reserve && reserve->verdict == GapVerdict::kFragmented
              ? "Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
              : ""};
}

Wording wording(const analysis::Finding& finding, const analysis::Leak& leak) {
  return {leak_text(leak, finding.place, finding.bytes), leak_advice(leak)};
}

Wording wording(const analysis::Finding& finding,
                const analysis::ReferenceCycle& cycle) {
  return {fmt::format("{} makes tensors that only the garbage collector frees: "
                      "{} of {} in {} blocks.",
                      allocator_text(finding.place), bytes_text(finding.bytes),
                      pool_text(*cycle.pool), cycle.blocks),
          "A reference cycle holds them; break it, or delete them when they "
          "are done."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::MemoryPeak& peak) {
  const profile::MemoryLevel& level = peak.pool->peak;
  return {fmt::format(
      "{} holds {} when {} peaks at {}{}, {:.1f} s in.",
      allocator_text(finding.place), bytes_text(finding.bytes),
      pool_text(*peak.pool), bytes_text(level.allocated),
      peak.limit ? fmt::format(" of the device's {}", bytes_text(*peak.limit))
                 : "",
      to_seconds(level.time))};
}

}  // namespace gpuprof::report
