// A wait for the DataLoader in words. More workers are advised only where they
// would have work to do, and a CPU to do it on.
#include <fmt/core.h>

#include "lib/report/findings/cost.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::DataLoaderWait;

bool has_room_for_workers(const DataLoaderWait& wait) {
  return wait.loading_blocks || wait.spare_cpus.value_or(1) >= 0.5;
}

bool has_slow_line(const analysis::Finding& finding,
                   const DataLoaderWait& wait) {
  return wait.at_place > 0 && is_at_own_line(finding);
}

// ", and 90% of its time is in augment (data.py:3)".
std::string line_share_text(const analysis::Finding& finding,
                            const DataLoaderWait& wait) {
  return wait.at_place == 0
             ? ""
             : fmt::format(", and {} of its time is{}",
                           share_text(wait.at_place, wait.bottleneck_time),
                           in_place(finding.place));
}

Wording no_workers_wording(const analysis::Finding& finding,
                           const DataLoaderWait& wait) {
  const std::string cause = fmt::format("It loads in that same thread{}.",
                                        line_share_text(finding, wait));
  if (has_slow_line(finding, wait)) {
    return {cause,
            has_room_for_workers(wait)
                ? "Give it num_workers, or make that line cheaper."
                : "Make that line cheaper; workers would find no free CPU."};
  }
  // With no line of a dataset's, the time is PyTorch's, in indexing and
  // stacking one sample after the other. Workers cost more than that.
  if (wait.at_place == 0 && !wait.is_of_trace) {
    return {
        cause + " The time goes into picking single samples and stacking them.",
        "Index whole batches: pass batch_size=None and a BatchSampler as the "
        "sampler."};
  }
  return {cause, has_room_for_workers(wait) ? "Give it num_workers." : ""};
}

Wording busy_workers_wording(const analysis::Finding& finding,
                             const DataLoaderWait& wait) {
  const std::string cause = fmt::format(
      "Its {} busy for {} of the time, and {} {} of the loading{}.",
      wait.workers == 1 ? "worker is" : "workers are",
      share_text(wait.workers_busy), wait.workers == 1 ? "spends" : "spend",
      share_text(wait.at_place, wait.bottleneck_time), in_place(finding.place));
  if (has_room_for_workers(wait)) {
    return {cause, has_slow_line(finding, wait)
                       ? "Make that line cheaper, or raise num_workers."
                       : "Raise num_workers."};
  }
  return {cause,
          fmt::format("{}; further workers would find no free CPU.",
                      has_slow_line(finding, wait)
                          ? "Make that line cheaper, or give the job more CPUs"
                          : "Give the job more CPUs")};
}

Wording bottleneck_wording(const analysis::Finding& finding,
                           const DataLoaderWait& wait) {
  using Bottleneck = DataLoaderWait::Bottleneck;
  constexpr const char* kFewerTensors =
      "Return a batch as a few large tensors, stacked in collate_fn, or set "
      "num_workers=0.";
  const std::string share = share_text(wait.bottleneck_time, finding.lost);
  switch (wait.bottleneck) {
    case Bottleneck::kNoWorkers:
      return no_workers_wording(finding, wait);
    case Bottleneck::kSampler:
      return {
          fmt::format("{} of that is its sampler, which runs in the same "
                      "thread however many workers there are{}.",
                      share, line_share_text(finding, wait)),
          "Make the sampler cheaper, as by working out an epoch's order once."};
    case Bottleneck::kReceiving:
      return {
          fmt::format("{} of that goes into receiving batches that the workers "
                      "have ready: each tensor is handed over by itself.",
                      share),
          kFewerTensors};
    case Bottleneck::kPinningThread:
      return {
          "Its workers are mostly idle, and the one thread that receives and "
          "pins their batches is busy.",
          kFewerTensors};
    case Bottleneck::kBusyWorkers:
      return busy_workers_wording(finding, wait);
    case Bottleneck::kIdleWorkers:
      if (wait.at_place == 0) {
        return {wait.slow_start
                    ? ""
                    : fmt::format("Its workers load for only {} of the time, "
                                  "so they are not what is slow.",
                                  share_text(wait.workers_busy))};
      }
      return {
          fmt::format(
              "Its workers load for only {} of the time, but batches come in "
              "order, so a slow one holds up the rest. {} of the loading is{}.",
              share_text(wait.workers_busy),
              share_text(wait.at_place, wait.bottleneck_time),
              in_place(finding.place)),
          has_slow_line(finding, wait)
              ? "Make that line cheaper, or raise prefetch_factor."
              : "Raise prefetch_factor."};
    case Bottleneck::kStuckWorker:
      return {fmt::format("A worker has slept through all of that{}, in one "
                          "call that has not returned.",
                          in_place(finding.place)),
              "Find what that call waits for, and give it a timeout."};
    case Bottleneck::kWorkersNotSeen:
      break;
  }
  return {"No worker was seen loading.",
          wait.is_of_trace
              ? "A trace does not show workers; `gpuprof capture` does."
              : "Capture with the child processes to see what they do."};
}

}  // namespace

Wording wording(const analysis::Finding& finding, const DataLoaderWait& wait) {
  Wording words = bottleneck_wording(finding, wait);
  words.cause = fmt::format("{} waiting for the DataLoader{}.{}{}",
                            cost_text(finding, wait), in_place(wait.waits_at),
                            words.cause.empty() ? "" : " ", words.cause);
  if (wait.slow_start) {
    words.cause += fmt::format(" Starting {} took {} in all.",
                               counted(wait.slow_start->workers, "worker"),
                               time_text(wait.slow_start->time));
    words.advice = "Pass persistent_workers=True to start them once." +
                   (words.advice.empty() ? "" : " " + words.advice);
  }
  return words;
}

}  // namespace gpuprof::report
