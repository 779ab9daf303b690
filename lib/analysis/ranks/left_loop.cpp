#include "lib/analysis/ranks/left_loop.h"

#include <algorithm>

#include "lib/base/text.h"

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kMaxPositions = 8;

StackId last_stack(const Rank& rank) {
  return rank.moments.empty() ? kEmptyStack
                              : rank.moments.back().own_cell->stack;
}

// Outermost first.
std::vector<const Frame*> python_frames(const RankEvidence& evidence,
                                        const Rank& rank) {
  const StackTree& stacks = evidence.profile().stacks;
  std::vector<const Frame*> frames;
  for (const FrameId id : stacks.frames(last_stack(rank))) {
    const Frame& frame = stacks.frame(id);
    if (frame.traits.landmark == frameworks::Landmark::kBackwardOf) break;
    if (frame.kind == Frame::Kind::kPython) frames.push_back(&frame);
  }
  return frames;
}

// The first and last lines of those around the frame, outermost first.
std::vector<std::pair<int, int>> loops_around(const Profile& profile,
                                              const Rank& rank,
                                              const Frame& frame) {
  std::vector<std::pair<int, int>> around;
  const SourceLoops* loops = profile.sources.loops(rank.process, frame.file);
  if (loops == nullptr || !frame.traits.is_own) return around;
  for (const auto& [first, last] : *loops) {
    if (first >= frame.function_line && first <= frame.line &&
        frame.line <= last) {
      around.emplace_back(first, last);
    }
  }
  return around;
}

// The outermost loop that `staying` is in, and that `other` has gone past. A
// rank that has merely got further within one step is past any inner loop too.
// So if both are in an outer one, the loop must be known to train.
std::optional<Hang::LeftLoop> loop_left_by(const RankEvidence& evidence,
                                           const Rank& other,
                                           const Rank& staying,
                                           bool is_training) {
  const std::vector<const Frame*> ours = python_frames(evidence, staying);
  const std::vector<const Frame*> theirs = python_frames(evidence, other);
  const auto common = [&](const Frame* frame) {
    return evidence.common(frame);
  };
  const auto [fork, their_fork] =
      std::ranges::mismatch(ours, theirs, {}, common, common);
  if (fork == ours.end() || their_fork == theirs.end() ||
      (*fork)->name != (*their_fork)->name ||
      base_name((*fork)->file) != base_name((*their_fork)->file) ||
      (*their_fork)->line <= (*fork)->line) {
    return std::nullopt;
  }
  for (auto frame = ours.begin(); frame != ours.end(); ++frame) {
    for (const auto& [first, last] :
         loops_around(evidence.profile(), staying, **frame)) {
      if (frame > fork || (frame == fork && (*their_fork)->line > last)) {
        return Hang::LeftLoop{*frame, first};
      }
      if (!is_training) return std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Hang::LeftLoop> find_left_loop(const RankEvidence& evidence,
                                             const Job& job,
                                             const OpenCollective* open) {
  std::vector<RanksAt> groups = group_by_position(job);
  groups.resize(std::min(groups.size(), kMaxPositions));
  // On a GPU, a thread of autograd's reduces the gradients, and it has no
  // stack.
  const auto reduces_gradients = [&](int rank) {
    return open != nullptr &&
           std::ranges::any_of(
               std::array{&open->usual, &open->odd}, [&](const auto* party) {
                 return party->call != nullptr &&
                        party->call->stack == kEmptyStack &&
                        std::ranges::count(party->ranks, rank) > 0;
               });
  };
  for (const RanksAt& staying : groups) {
    if (!staying.position.waits()) continue;
    const Rank& rank = job.rank(staying.ranks.front());
    const StackFacts& facts = evidence.evidence().facts(last_stack(rank));
    const bool is_training = facts.in_backward || facts.in_optimizer ||
                             reduces_gradients(rank.number);
    for (const RanksAt& other : groups) {
      auto loop = loop_left_by(evidence, job.rank(other.ranks.front()), rank,
                               is_training);
      if (!loop) continue;
      loop->left = other.ranks;
      loop->staying = staying.ranks;
      return loop;
    }
  }
  return std::nullopt;
}

}  // namespace gpuprof::analysis
