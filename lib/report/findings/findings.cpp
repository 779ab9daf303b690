#include "lib/report/findings/findings.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

profile::Notice notice_of(const analysis::Withheld& withheld) {
  using Reason = analysis::Withheld::Reason;
  constexpr const char* kFewerDrops =
      "capture fewer processes at once, or without --native-events";
  const int pid = withheld.process->pid;
  switch (withheld.reason) {
    case Reason::kDroppedGpuEvents:
      return {
          fmt::format("findings on why GPU {} of process {} was idle are "
                      "withheld, since {} of its events were dropped",
                      withheld.gpu->ordinal.value_or(0), pid, withheld.count),
          kFewerDrops};
    case Reason::kDroppedMemoryEvents:
      return {fmt::format("findings of leaks in the pool {} of process {} are "
                          "withheld, since {} of its events were dropped",
                          withheld.pool->name, pid, withheld.count),
              kFewerDrops};
    case Reason::kNoAllocations:
      return {fmt::format("the resident memory of process {} grew steadily, by "
                          "{}; findings of leaks are withheld, since no "
                          "allocations were recorded",
                          pid, bytes_text(withheld.count)),
              "capture with --inject --memory, which gives the line"};
    case Reason::kNoGrowth:
      return {fmt::format("about {} that process {} allocated{} is still held, "
                          "but is not called a leak, since the process did not "
                          "clearly grow by it",
                          bytes_text(withheld.count), pid,
                          in_place(withheld.place)),
              "a queue that drops older items looks the same; to tell, capture "
              "for longer, or use `gpuprof run --memory`"};
    case Reason::kIncompleteTrace:
      return {fmt::format("findings on why GPU {} of process {} was idle are "
                          "withheld, since its trace lacks events",
                          withheld.gpu->ordinal.value_or(0), pid),
              "record the trace again, and copy all of it"};
    case Reason::kUnrecordedWork:
      return {fmt::format("the host waited {} for GPU {}{}, which shows no "
                          "work in that time. That line is not slow itself: it "
                          "waited for work that was not recorded",
                          time_text(withheld.time),
                          withheld.gpu->ordinal.value_or(0),
                          in_place(withheld.place)),
              "record from before that work is launched, with the other GPUs "
              "and processes that it uses"};
    case Reason::kOneCheckpoint:
    case Reason::kOneEvaluation:
      return {fmt::format("process {} spent {} {}, but the capture does not "
                          "show how often that comes",
                          pid, time_text(withheld.time),
                          withheld.reason == Reason::kOneCheckpoint
                              ? "saving a checkpoint"
                              : "evaluating"),
              "capture for long enough to see it twice"};
    case Reason::kRecorderOff:
      return {fmt::format("which collective is open is unknown, since "
                          "PyTorch's flight recorder "
                          "is switched off in process {}",
                          pid),
              "start the job without TORCH_FR_BUFFER_SIZE=0 or "
              "TORCH_NCCL_TRACE_BUFFER_SIZE=0"};
    case Reason::kRecorderTooOld:
    case Reason::kRecorderNotFound:
      return {fmt::format("which collective is open is unknown, since the "
                          "PyTorch of process {} "
                          "has no flight recorder that gpuprof can read",
                          pid),
              withheld.reason == Reason::kRecorderTooOld
                  ? "use PyTorch 2.11 or later"
                  : "set TORCH_FR_DUMP_TEMP_FILE, and give the files of its "
                    "timeout to torchfrtrace"};
    case Reason::kTooFewSamples:
      break;
  }
  return {fmt::format("findings on the time of process {} are withheld, since "
                      "it was sampled only {} times",
                      pid, withheld.count),
          "capture for longer, raise --max-pause, or pass --no-native"};
}

}  // namespace

Wording wording_of(const analysis::Finding& finding) {
  Wording words =
      std::visit([&](const auto& details) { return wording(finding, details); },
                 finding.details);
  if (const std::size_t others = finding.other_processes) {
    words.cause +=
        fmt::format(" The same holds for {}.",
                    finding.process->rank
                        ? counted(others, "other rank")
                        : counted(others, "other process", "other processes"));
  }
  return words;
}

std::string text_of(const Wording& words) {
  const auto& [cause, advice] = words;
  return advice.empty() ? cause : cause + " " + advice;
}

std::vector<profile::Notice> notices_of(
    std::span<const analysis::Withheld> withheld) {
  std::vector<profile::Notice> notices;
  notices.reserve(withheld.size());
  for (const analysis::Withheld& one : withheld) {
    notices.push_back(notice_of(one));
  }
  return notices;
}

}  // namespace gpuprof::report
