#include "lib/analysis/time/stalls/stays.h"

#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/profile/id_index.h"

namespace gpuprof::analysis {
namespace {

constexpr std::size_t kRecentStacks = 64;

struct OpenStay {
  FrameId frame = 0;
  std::size_t path = 0;  // A hash of the frame and its callers.
  std::size_t first = 0;
  Nanos before = 0;  // The thread's sampled time until then.
};

// Native frames come and go beneath a line that stays. Innermost first.
void python_frames(const StackTree& stacks, StackId stack,
                   std::vector<FrameId>& frames) {
  frames.clear();
  for (; stack != kEmptyStack; stack = stacks.caller(stack)) {
    if (stacks.top(stack).kind == Frame::Kind::kPython) {
      frames.push_back(stacks.top_id(stack));
    }
  }
}

}  // namespace

LineStays find_stays(const Evidence& evidence, std::uint32_t thread,
                     Nanos shortest) {
  const Profile& profile = evidence.profile();
  const std::span<const Span> spans = evidence.spans(thread);
  LineStays result;
  std::vector<std::size_t> stack_paths;  // By the stack's number.
  profile::IdIndex stack_numbers;
  std::unordered_map<std::size_t, std::size_t> line_numbers;
  std::vector<OpenStay> open;
  Nanos elapsed = 0;
  const auto close = [&](std::size_t depth, std::size_t end) {
    for (; open.size() > depth; open.pop_back()) {
      const OpenStay& stay = open.back();
      if (elapsed - stay.before < shortest) continue;
      const auto [number, added] =
          line_numbers.try_emplace(stay.path, result.by_line.size());
      if (added) result.by_line.emplace_back();
      result.by_line[number->second].push_back(
          {stay.first, end, elapsed - stay.before});
    }
  };

  // At high rates, a few stacks take turns.
  std::vector<std::pair<StackId, std::vector<FrameId>>> recent(kRecentStacks);
  result.stacks.reserve(spans.size());
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const StackId stack = profile.cells[spans[i].cell].stack;
    auto& [listed, frames] = recent[stack % kRecentStacks];
    if (std::exchange(listed, stack) != stack) {
      python_frames(profile.stacks, stack, frames);
    }
    auto frame = frames.rbegin();
    std::size_t depth = 0;
    for (; depth < open.size() && frame != frames.rend() &&
           open[depth].frame == *frame;
         ++frame) {
      ++depth;
    }
    // A stack that could not be read to its end shows no return.
    if (frame != frames.rend() || !evidence.facts(spans[i]).partial) {
      close(depth, i);
    }
    for (; frame != frames.rend(); ++frame) {
      open.push_back({*frame,
                      hash_of(open.empty() ? 0 : open.back().path, *frame), i,
                      elapsed});
    }
    const std::size_t path = open.empty() ? 0 : open.back().path;
    result.stacks.push_back(stack_numbers.find_or_add(
        path, stack_paths.size(),
        [&](std::uint32_t number) { return stack_paths[number] == path; }));
    if (result.stacks.back() == stack_paths.size()) stack_paths.push_back(path);
    elapsed += spans[i].end - spans[i].start;
  }
  close(0, spans.size());
  result.stack_count = stack_paths.size();
  return result;
}

}  // namespace gpuprof::analysis
