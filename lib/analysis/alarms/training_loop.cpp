#include "lib/analysis/alarms/training_loop.h"

#include <algorithm>
#include <functional>
#include <limits>

namespace gpuprof::analysis {
namespace {

// Some lines of the function that a frame is in.
struct LoopBody {
  const Frame* frame = nullptr;
  int first_line = 0;
  int last_line = std::numeric_limits<int>::max();

  bool holds(const Frame& other) const {
    return other.file == frame->file && other.name == frame->name &&
           other.line >= first_line && other.line <= last_line;
  }
};

// The user's outermost loop in the stack, else a framework's. Where the source
// is unknown, as in a notebook, the user's outermost function stands for it.
LoopBody outermost_loop(const Profile& profile, std::size_t process,
                        StackId stack) {
  LoopBody of_framework;
  LoopBody own_function;
  for (const FrameId id : profile.stacks.frames(stack)) {
    const Frame& frame = profile.stacks.frame(id);
    if (of_framework.frame == nullptr &&
        frame.traits.landmark == frameworks::Landmark::kTrainerLoop) {
      of_framework = {&frame};
    }
    if (!frame.traits.is_own || of_framework.frame != nullptr) continue;
    if (own_function.frame == nullptr) own_function = {&frame};
    const SourceLoops* loops = profile.sources.loops(process, frame.file);
    if (loops == nullptr) continue;
    for (const auto& [first, last] : *loops) {
      if (first <= frame.line && frame.line <= last) {
        return {&frame, first, last};
      }
    }
  }
  return of_framework.frame != nullptr ? of_framework : own_function;
}

}  // namespace

bool has_left_training_loop(const Evidence& evidence, std::uint32_t thread,
                            const Span& span) {
  const Profile& profile = evidence.profile();
  const auto before = evidence.spans(thread, 0, span.end);
  const auto last_that = [&](auto predicate) {
    return std::find_if(before.rbegin(), before.rend(), [&](const Span& one) {
      return !evidence.facts(one).partial && predicate(evidence.facts(one));
    });
  };
  auto training = last_that(
      [](const StackFacts& facts) { return is_training(facts.phase); });
  if (training == before.rend()) {
    training = last_that(std::mem_fn(&StackFacts::runs_model));
  }
  if (training == before.rend()) return true;
  const LoopBody loop = outermost_loop(profile, profile.threads[thread].process,
                                       profile.cells[training->cell].stack);
  return loop.frame != nullptr &&
         profile.stacks.innermost(
             profile.cells[span.cell].stack,
             [&](const Frame& frame) { return loop.holds(frame); }) == nullptr;
}

}  // namespace gpuprof::analysis
