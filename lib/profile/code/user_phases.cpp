#include "lib/profile/code/user_phases.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "lib/profile/code/python_blocks.h"

namespace gpuprof::profile {
namespace {

using frameworks::Phase;

// A function, or one loop in it.
struct Suggestion {
  frameworks::PhaseStart start;
  std::vector<FrameId> frames = {};
};
using Suggestions =
    std::map<std::tuple<std::string_view, std::string_view, std::string_view>,
             Suggestion>;

// The header of the loop around the frame whose data is for evaluation, if any.
std::string_view evaluation_loop(const Profile& profile, const Frame& frame) {
  for (const auto& [line, header] :
       enclosing_loops(profile, frame.file, frame.line).headers) {
    const std::string_view code = header.substr(0, header.find('#'));
    const std::size_t data = code.find(" in ");
    if (data != code.npos && frameworks::phase_suggested_by(
                                 code.substr(data)) == Phase::kEvaluation) {
      return header;
    }
  }
  return {};
}

Suggestions suggestions_of(const Profile& profile) {
  Suggestions all;
  for (FrameId id = 0; id < profile.stacks.frame_count(); ++id) {
    const Frame& frame = profile.stacks.frame(id);
    if (!frame.traits.is_own || frame.traits.starts.phase != Phase::kOther) {
      continue;
    }
    const auto suggest = [&](Phase phase, std::string_view loop) {
      Suggestion& suggestion = all[{frame.file, frame.name, loop}];
      suggestion.start = {.phase = phase, .is_inline = !loop.empty()};
      suggestion.frames.push_back(id);
    };
    if (const Phase named = frameworks::phase_suggested_by(frame.name);
        named != Phase::kOther) {
      suggest(named, {});
    }
    if (const std::string_view loop = evaluation_loop(profile, frame);
        !loop.empty()) {
      suggest(Phase::kEvaluation, loop);
    }
  }
  return all;
}

using PhaseSet = std::uint8_t;
static_assert(frameworks::kPhases <= 8);

constexpr PhaseSet set_of(Phase phase) { return 1 << static_cast<int>(phase); }

// By frame, the phases that begin beneath it in any stack.
std::vector<PhaseSet> phases_beneath(const StackTree& stacks) {
  std::vector<PhaseSet> by_frame(stacks.frame_count());
  std::vector<PhaseSet> by_stack(stacks.size());
  for (StackId id = stacks.size() - 1; id != kEmptyStack; --id) {
    by_frame[stacks.top_id(id)] |= by_stack[id];
    by_stack[stacks.caller(id)] |=
        by_stack[id] | set_of(stacks.top(id).traits.starts.phase);
  }
  return by_frame;
}

bool uses_pytorch(const StackTree& stacks) {
  for (FrameId id = 0; id < stacks.frame_count(); ++id) {
    if (stacks.frame(id).traits.is_pytorch) return true;
  }
  return false;
}

}  // namespace

void find_user_phases(Profile& profile) {
  if (!uses_pytorch(profile.stacks)) return;
  const Suggestions suggestions = suggestions_of(profile);
  if (suggestions.empty()) return;
  const std::vector<PhaseSet> beneath = phases_beneath(profile.stacks);
  for (const auto& [key, suggestion] : suggestions) {
    PhaseSet seen = 0;
    for (const FrameId id : suggestion.frames) seen |= beneath[id];
    const bool runs_model = (seen & set_of(Phase::kForward)) != 0;
    if ((seen & set_of(Phase::kBackward)) != 0 ||
        runs_model != (suggestion.start.phase == Phase::kEvaluation)) {
      continue;
    }
    for (const FrameId id : suggestion.frames) {
      frameworks::FrameClass traits = profile.stacks.frame(id).traits;
      traits.starts = suggestion.start;
      profile.stacks.set_traits(id, traits);
    }
  }
}

}  // namespace gpuprof::profile
