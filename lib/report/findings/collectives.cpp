// Findings from collectives, in words.
#include "lib/report/findings/collectives.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/distributed/groups.h"
#include "lib/report/words/phrases.h"
#include "lib/report/words/ranks.h"
#include "lib/report/words/words.h"

namespace gpuprof::report {
namespace {

using analysis::OpenCollective;

// Below this size a collective's time is mostly latency.
constexpr std::uint64_t kSmallCollectiveBytes = 256 << 10;

// "all_reduce in step (train.py:9)".
std::string call_text(const OpenCollective::Party& party,
                      bool with_tensors = false) {
  const profile::CollectiveHistory::Call& call = *party.call;
  const bool is_by_outputs = call.operation == profile::Operation::kAllGather;
  return fmt::format(
      "{}{}{}", frameworks::name_of(call.operation),
      with_tensors
          ? is_by_outputs ? " into " + call.outputs : " of " + call.inputs
          : "",
      call.stack == profile::kEmptyStack ? " in backward"
                                         : in_place(party.place));
}

std::string communication_advice(const analysis::Communication& details) {
  const analysis::CollectiveSums& sums = details.largest;
  if (details.may_include_waiting) {
    return "That includes any waiting for other ranks; to tell the two apart, "
           "capture all of "
           "them with --inject.";
  }
  if (details.usual_bus_bytes_per_second) {
    return fmt::format("Other such groups reach {}, so check the links of {}.",
                       bandwidth_text(*details.usual_bus_bytes_per_second),
                       ranks_text(sums.group->ranks));
  }
  if (sums.bytes > 0 && sums.bytes / sums.events < kSmallCollectiveBytes) {
    return "At that size the time is latency: put the tensors together, in "
           "fewer calls.";
  }
  return "If the links should be faster than that, check them and which "
         "transport is in use. "
         "Otherwise send less or less often, or compute meanwhile "
         "(async_op=True).";
}

}  // namespace

Wording open_collective_wording(const OpenCollective& open) {
  using Problem = OpenCollective::Problem;
  const std::string which =
      fmt::format("Collective {} of {} has been open for {}", open.sequence,
                  group_text(*open.group), time_text(open.age));
  const bool with_tensors =
      open.problem == Problem::kSize || open.problem == Problem::kDtype;
  const std::string usual =
      fmt::format("{} called {}", ranks_text(open.usual.ranks),
                  call_text(open.usual, with_tensors));
  switch (open.problem) {
    case Problem::kOperation:
    case Problem::kDtype:
    case Problem::kSize:
      return {fmt::format("{}, and the {} do not match: {} called {}, but {}.",
                          which,
                          open.problem == Problem::kOperation ? "operations"
                          : open.problem == Problem::kSize    ? "sizes"
                                                              : "dtypes",
                          ranks_text(open.odd.ranks),
                          call_text(open.odd, with_tensors), usual),
              open.problem == Problem::kDtype
                  ? "Pass the same dtype on all ranks."
              : open.problem == Problem::kSize &&
                      open.odd.call->stack == open.usual.call->stack
                  ? "Pass the same size on all ranks, by padding if need be."
                  : "Look for a branch that only some ranks take."};
    case Problem::kNotJoined:
      return {fmt::format("{}: {}, which {} never joined.", which, usual,
                          ranks_text(open.odd.ranks))};
    case Problem::kOtherOrder:
      return {fmt::format("{}: {}, but {} first called {}, of {}. Each waits "
                          "for the other.",
                          which, usual, ranks_text(open.odd.ranks),
                          call_text(open.odd), group_text(*open.odd_group)),
              "Call the collectives of different groups in the same order on "
              "all ranks."};
    case Problem::kUnseenRanks:
      return {fmt::format("{}: {}, and nothing is known of {}.", which, usual,
                          ranks_text(open.unseen_ranks))};
    case Problem::kNone:
      break;
  }
  return {fmt::format("{}, though all of its ranks have joined it alike: {}.",
                      which, usual),
          "Suspect the network or a GPU; NCCL_DEBUG=WARN and the kernel's log "
          "may tell."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::Communication& details) {
  const analysis::CollectiveSums& sums = details.largest;
  std::string figures = counted(sums.events, "call");
  if (sums.bytes > 0) figures += " of " + bytes_text(sums.bytes / sums.events);
  if (sums.bus_bytes_per_second) {
    figures += fmt::format(", at a bus bandwidth of {}{}",
                           details.may_include_waiting ? "at least " : "",
                           bandwidth_text(*sums.bus_bytes_per_second));
  }
  return {
      fmt::format(
          "{} of {} went into {}. {} of that is {}{}: {}.",
          share_text(finding.lost, finding.whole), time_text(finding.whole),
          details.is_on_gpu ? "collectives while the GPU computed nothing"
                            : "collectives while the training thread waited",
          share_text(std::min(details.largest_time, finding.lost),
                     finding.lost),
          collective_text(sums),
          sums.place == nullptr ? "" : ", called" + in_place(sums.place),
          figures),
      communication_advice(details)};
}

}  // namespace gpuprof::report
