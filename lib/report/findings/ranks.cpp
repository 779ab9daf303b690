// Hangs and stragglers in words.
#include "lib/report/words/ranks.h"

#include <fmt/core.h>

#include "lib/report/findings/wordings.h"
#include "lib/report/words/phrases.h"

namespace gpuprof::report {
namespace {

using analysis::Cause;
using analysis::Hang;
using analysis::Position;
using analysis::Straggler;

// "Rank 1 on node7", or "Ranks 1-3".
std::string subject_text(const std::vector<int>& ranks,
                         const profile::Process& first) {
  std::string text = ranks_text(ranks);
  text.front() = 'R';
  return ranks.size() == 1 && first.is_remote ? text + " on " + first.host
                                              : text;
}

std::string_view advice_on_stuck(Position::Kind kind) {
  switch (kind) {
    case Position::Kind::kStopped:
      return "A signal, a debugger or its cgroup stopped it; continue it.";
    case Position::Kind::kRunning:
      return "Unless that code can take so long, it never ends.";
    case Position::Kind::kLock:
      return "Find the thread that should release it.";
    default:
      return "Find out why that call does not return.";
  }
}

Wording stuck_ranks_wording(const analysis::Finding& finding,
                            const Hang& hang) {
  const auto& [position, ranks] = hang.subject;
  const std::string who = subject_text(ranks, *finding.process);
  if (finding.lost == 0) {
    return {
        fmt::format("{} may be stuck{}, while the others wait ({}).", who,
                    in_place(position.place), positions_text(hang.positions)),
        fmt::format("{} So short a look cannot show that this lasts; `gpuprof "
                    "capture -d 5` can.",
                    advice_on_stuck(position.kind))};
  }
  return {fmt::format(
              "{} {} {}{}, and the others wait: no rank moved on in {} ({}).",
              who, ranks.size() == 1 ? "is" : "are",
              position.kind == Position::Kind::kRunning ? "spinning" : "stuck",
              in_place(position.place), time_text(finding.lost),
              positions_text(hang.positions)),
          std::string(advice_on_stuck(position.kind))};
}

std::string_view advice_on_straggler(Cause cause) {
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

struct StragglerReason {
  const Straggler& straggler;

  std::string kernels_place() const {
    return straggler.differs_at == nullptr
               ? ""
               : ", most of all from " + place_text(*straggler.differs_at);
  }

  Wording operator()(Straggler::NoLineSeen /*reason*/) const {
    return {"No line shows what it does instead.",
            "Record it with Python stacks."};
  }
  Wording operator()(Straggler::MoreKernels more) const {
    return {fmt::format("Its GPU has more work: {} kernels against {}{}.",
                        more.kernels, more.usual_kernels, kernels_place()),
            "Spread that work over the ranks."};
  }
  Wording operator()(Straggler::SlowerGpu slower) const {
    return {
        fmt::format("Its GPU is slower: about as many kernels take {:.2f} "
                    "times as long{}.",
                    slower.ratio, kernels_place()),
        "Check that GPU's clocks, temperature and other users, and whether its "
        "batches are larger."};
  }
  Wording operator()(const Straggler::MoreHostTime& more) const {
    return {
        fmt::format(
            "{} {} of the time{}{}, against {} on the others.",
            straggler.is_measured_on_gpu ? "Its GPU is idle for" : "It spends",
            share_text(more.share),
            more.cause == Cause::kPython ? ""
            : more.cause == Cause::kGc
                ? " on garbage collection"
                : fmt::format(" {}", phrase_of(more.cause)),
            in_place(straggler.differs_at), share_text(more.usual_share)),
        std::string(
            more.is_slow_everywhere
                ? "It runs the same code, only slower: check its host's load "
                  "and "
                  "its CPU affinity, and whether its batches are larger."
                : advice_on_straggler(more.cause))};
  }
};

}  // namespace

Wording wording(const analysis::Finding& finding, const Hang& hang) {
  const std::string standstill =
      fmt::format("No rank moved on in {} ({}).", time_text(finding.lost),
                  positions_text(hang.positions));
  switch (hang.shape) {
    case Hang::Shape::kSomeAreStuck:
      return stuck_ranks_wording(finding, hang);
    case Hang::Shape::kDifferentCalls:
      return {fmt::format("{} They wait in different calls{}.", standstill,
                          finding.blames_process
                              ? ", and the odd one out is " +
                                    ranks_text(hang.subject.ranks)
                              : ""),
              "Look for a branch that only some ranks take; "
              "TORCH_DISTRIBUTED_DEBUG=DETAIL checks each collective."};
    case Hang::Shape::kSameCall:
      break;
  }
  if (hang.missing_ranks.empty()) {
    return {standstill,
            "If the job has more ranks, capture those too; if not, suspect the "
            "network, or calls that do not match."};
  }
  return {fmt::format("{} The capture lacks {}.", standstill,
                      ranks_text(hang.missing_ranks)),
          "Look there first: a rank may be stuck, or dead."};
}

Wording wording(const analysis::Finding& finding, const Straggler& straggler) {
  const Wording reason =
      std::visit(StragglerReason{straggler}, straggler.reason);
  std::string text = fmt::format(
      "{} holds up {}, at a cost of {} of {}: {} {} of the time, against its "
      "{}. {}",
      subject_text({straggler.rank}, *finding.process),
      ranks_text(straggler.held_up_ranks), share_text(straggler.cost),
      time_text(straggler.span),
      straggler.is_measured_on_gpu ? "their GPUs only communicate for"
      : straggler.usual_position.waits()
          ? fmt::format("they wait, mostly in {}, for",
                        position_text(straggler.usual_position))
          : "they wait for",
      share_text(straggler.usual_waiting), share_text(straggler.waiting),
      reason.cause);
  if (straggler.loads_at != nullptr) {
    text += fmt::format(" The loading is mostly in {}.",
                        place_text(*straggler.loads_at));
  }
  if (!straggler.similar_ranks.empty()) {
    text += fmt::format(" The same holds for {}.",
                        ranks_text(straggler.similar_ranks));
  }
  return {text, reason.advice};
}

}  // namespace gpuprof::report
