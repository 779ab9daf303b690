#include "lib/analysis/straggler_text.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/analysis/explanations.h"
#include "lib/analysis/phrases.h"
#include "lib/analysis/rank_phrases.h"

namespace gpuprof::analysis {
namespace {

std::string percent(double share) {
  return fmt::format("{:.0f}%", 100 * share);
}

std::string_view advice_on(Cause cause) {
  switch (cause) {
    case Cause::kDataLoader:
      return "Look at its shard of the data, its storage and its workers.";
    case Cause::kGc:
      return "Call gc.disable(), and gc.collect() on all ranks at the same "
             "step.";
    case Cause::kCompile:
      return "TORCH_LOGS=recompiles tells why; give all ranks the same shapes.";
    case Cause::kGil:
      return "Move that thread's work to another process.";
    default:
      return "Spread that work over the ranks, or take it out of the step.";
  }
}

std::string gpu_text(const Straggler& straggler, const Rank& median) {
  const Rank& rank = *straggler.rank;
  const double slower =
      to_seconds(rank.gpu->gpu->time.compute) /
      to_seconds(std::max<Nanos>(1, median.gpu->gpu->time.compute));
  const std::string where =
      straggler.top.use.place == nullptr
          ? ""
          : ", most of all from " + place_text(*straggler.top.use.place);
  const auto more =
      static_cast<double>(rank.kernels) /
      static_cast<double>(std::max<std::uint64_t>(1, median.kernels));
  if (more > 1 + (slower - 1) / 2) {
    return fmt::format(
        "Its GPU has more work: {} kernels against {}{}. Spread that work over "
        "the ranks.",
        rank.kernels, median.kernels, where);
  }
  return fmt::format(
      "Its GPU is slower: about as many kernels take {:.2f} times as long{}. "
      "Check that GPU's clocks, temperature and other users, and whether its "
      "batches are larger.",
      slower, where);
}

std::string reason_text(const Straggler& straggler, const Rank& median) {
  const auto& [use, share, usual_share] = straggler.top;
  if (use.on_gpu) return gpu_text(straggler, median);
  if (use.place == nullptr && (use.cause >= Cause::kPython || share == 0)) {
    return "No line shows what it does instead; record it with Python stacks.";
  }
  const std::string text = fmt::format(
      "{} {} of the time{}{}, against {} on the others.",
      straggler.rank->gpu != nullptr ? "Its GPU is idle for" : "It spends",
      percent(share),
      use.cause == Cause::kPython ? ""
      : use.cause == Cause::kGc   ? " on garbage collection"
                                  : fmt::format(" {}", phrase_of(use.cause)),
      use.place == nullptr ? "" : " in " + place_text(*use.place),
      percent(usual_share));
  return fmt::format(
      "{} {}", text,
      straggler.is_slow_everywhere
          ? "It runs the same code, only slower: check its host's load and "
            "its CPU affinity, and whether its batches are larger."
          : advice_on(use.cause));
}

// Behind a wait for the DataLoader is a line of its workers.
std::optional<Explanation> loader_line(const RankEvidence& evidence,
                                       const Rank& rank) {
  Loss loss{.cause = Cause::kDataLoader,
            .whole = rank.span,
            .process = rank.process,
            .thread = &evidence.profile().threads[rank.thread]};
  for (const auto& [blame, time] : rank.charges) {
    if (blame.cause != Cause::kDataLoader) continue;
    loss.charges[blame] = time;
    loss.time += time;
  }
  return explain(loss, evidence.evidence(), {});
}

}  // namespace

Finding finding_of(const RankEvidence& evidence,
                   std::span<const Straggler> alike,
                   std::span<const Rank* const> others, const Rank& median) {
  const Straggler& worst = alike.front();
  const Rank& rank = *worst.rank;
  const Process& process = evidence.profile().processes[rank.process];
  std::string text = fmt::format(
      "Rank {}{} holds up {}, at a cost of {} of {}: {} {} of the time, "
      "against its {}. {}",
      rank.number, process.is_remote ? " on " + process.host : "",
      ranks_text(others), percent(worst.cost), time_text(rank.span),
      rank.gpu != nullptr     ? "their GPUs only communicate for"
      : median.position.waits ? fmt::format("they wait, mostly in {}, for",
                                            position_text(median.position))
                              : "they wait for",
      percent(median.share(median.waiting)), percent(rank.share(rank.waiting)),
      reason_text(worst, median));
  const Frame* place = worst.top.use.place;
  if (worst.top.use.cause == Cause::kDataLoader) {
    const auto loader = loader_line(evidence, rank);
    if (loader && loader->place != nullptr &&
        evidence.common(loader->place) != place) {
      place = loader->place;
      text += fmt::format(" The loading is mostly in {}.", place_text(*place));
    }
  }
  std::vector<const Rank*> rest;
  for (const Straggler& other : alike.subspan(1)) rest.push_back(other.rank);
  if (!rest.empty()) {
    text += fmt::format(" The same holds for {}.", ranks_text(rest));
  }
  return {.kind = "straggler",
          .file = place == nullptr ? "" : place->file,
          .line = place == nullptr ? 0 : place->line,
          .process = &process,
          .text = std::move(text),
          .lost = std::llround(worst.cost * static_cast<double>(rank.span)),
          .names_ranks = true};
}

}  // namespace gpuprof::analysis
