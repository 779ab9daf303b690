// Hangs and stragglers in words.
#include "lib/report/words/ranks.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/report/findings/collectives.h"
#include "lib/report/findings/wordings.h"
#include "lib/report/words/devices/health.h"
#include "lib/report/words/distributed/groups.h"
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
    case Position::Kind::kEnded:
      return "Its log tells whether it failed. If not, it has probably run out "
             "of data before "
             "the others.";
    case Position::Kind::kGone:
      return "Its log, or the kernel's after an OOM kill, tells why.";
    case Position::Kind::kWaitingCall:
    case Position::Kind::kProbablyGpu:
      return "Look for a branch that only some ranks take.";
    default:
      return "Find out why that call does not return.";
  }
}

Wording stuck_ranks_wording(const analysis::Finding& finding,
                            const Hang& hang) {
  const auto& [position, ranks] = hang.subject;
  const std::string who = subject_text(ranks, *finding.process);
  if (position.kind == Position::Kind::kEnded ||
      position.kind == Position::Kind::kGone) {
    return {fmt::format("{} {} {}, while the others wait ({}).", who,
                        ranks.size() == 1 ? "has" : "have",
                        position.kind == Position::Kind::kGone
                            ? "exited"
                            : "ended the main program",
                        positions_text(hang.positions)),
            std::string(advice_on_stuck(position.kind))};
  }
  if (finding.lost == 0 && hang.open) {
    return {fmt::format("{} {}{}, while the others wait ({}).", who,
                        ranks.size() == 1 ? "is" : "are",
                        position.place == nullptr ? " elsewhere"
                                                  : in_place(position.place),
                        positions_text(hang.positions)),
            position.kind == Position::Kind::kRunning
                ? "Unless that work can take so long, look for a branch that "
                  "only some ranks take."
                : std::string(advice_on_stuck(position.kind))};
  }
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
    if (slower.throttled != nullptr) {
      const profile::DeviceHealth& health = slower.throttled->use.health;
      return {fmt::format(
                  "Its GPU was {}, and its kernels take {:.2f} times as long.",
                  throttling_text(health), slower.ratio),
              std::string(advice_on_throttling(health))};
    }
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

Wording positions_wording(const analysis::Finding& finding, const Hang& hang) {
  const std::string standstill =
      finding.lost == 0
          ? fmt::format("The ranks wait ({}).", positions_text(hang.positions))
          : fmt::format("No rank moved on in {} ({}).", time_text(finding.lost),
                        positions_text(hang.positions));
  switch (hang.shape) {
    case Hang::Shape::kSomeAreStuck:
      return stuck_ranks_wording(finding, hang);
    case Hang::Shape::kDifferentCalls:
      // The flight recorder tells more.
      if (hang.open && !hang.open->odd.ranks.empty()) return {};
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

void append_sentence(std::string_view sentence, std::string& text) {
  text.append(text.empty() ? "" : " ").append(sentence);
}

}  // namespace

Wording wording(const analysis::Finding& finding, const Hang& hang) {
  Wording words = positions_wording(finding, hang);
  if (hang.loads_at != nullptr) {
    append_sentence(fmt::format("Its DataLoader's worker is stuck{}.",
                                in_place(hang.loads_at)),
                    words.cause);
  }
  if (hang.open) {
    const Wording of_history = open_collective_wording(*hang.open);
    append_sentence(of_history.cause, words.cause);
    if (!of_history.advice.empty()) words.advice = of_history.advice;
  }
  if (const auto& loop = hang.left_loop) {
    const bool is_one = loop->left.size() == 1;
    std::string who = ranks_text(loop->left);
    who.front() = 'R';
    words.cause = fmt::format(
        "{} {} left the loop at {}:{}, with {} still in it, so {} probably run "
        "out of data. {}",
        who, is_one ? "has" : "have", base_name(loop->within->file),
        loop->first_line, ranks_text(loop->staying),
        is_one ? "it has" : "they have", words.cause);
    words.advice =
        "Give every rank as many batches, as DistributedSampler does, or run "
        "the loop under "
        "DistributedDataParallel's join().";
  }
  return words;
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
  constexpr std::size_t kGroupsListed = 3;
  for (std::size_t i = 0;
       i < std::min(straggler.lateness.size(), kGroupsListed); ++i) {
    const bool is_last =
        i + 1 == std::min(straggler.lateness.size(), kGroupsListed);
    text +=
        fmt::format("{} {}{}", i == 0 ? " It came last in" : ", and in",
                    lateness_text(straggler.lateness[i]), is_last ? "." : "");
  }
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
