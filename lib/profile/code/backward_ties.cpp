#include "lib/profile/code/backward_ties.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>

#include "lib/frameworks/names.h"
#include "lib/frameworks/native_names.h"

namespace gpuprof::profile {
namespace {

using frameworks::Landmark;

// A thread is read a little after its tick. Where a sample's native frames name
// another node than the one at that time, the right one is sought this far.
constexpr Nanos kFarthestNode = 2 * kMillisecond;
constexpr std::ptrdiff_t kMostNodesAway = 16;

// What the stack of an evaluation says.
struct Evaluation {
  std::size_t level = 0;  // How many other backward passes it runs within.
  std::vector<FrameId> frames = {};  // From "[backward of]" to itself.
};

// One call of the autograd engine in a sample's stack.
struct EngineCall {
  std::size_t end = 0;    // The index of the first frame beneath it.
  std::string node = {};  // As native frames name it, if they do.
};

struct SampledStack {
  std::vector<FrameId> frames;
  std::vector<EngineCall> calls = {};
};

std::optional<Evaluation> evaluation_of(const StackTree& stacks,
                                        StackId stack) {
  if (stack == kEmptyStack ||
      stacks.top(stack).traits.landmark != Landmark::kAutogradNode) {
    return std::nullopt;
  }
  const std::vector<FrameId> frames = stacks.frames(stack);
  Evaluation evaluation;
  auto marker = frames.end();
  for (auto at = frames.begin(); at + 1 != frames.end(); ++at) {
    const Landmark landmark = stacks.frame(*at).traits.landmark;
    if (landmark == Landmark::kBackwardOf) marker = at;
    if (landmark != Landmark::kAutogradNode) continue;
    marker = frames.end();
    ++evaluation.level;
  }
  if (marker == frames.end()) return std::nullopt;
  evaluation.frames.assign(marker, frames.end());
  return evaluation;
}

SampledStack find_engine_calls(const StackTree& stacks, StackId stack) {
  SampledStack sampled{stacks.frames(stack)};
  bool is_in_call = false;
  for (std::size_t i = 0; i < sampled.frames.size(); ++i) {
    const Frame& frame = stacks.frame(sampled.frames[i]);
    if (frame.kind == Frame::Kind::kPython) {
      // backward() reaches the engine through another of these.
      const bool calls =
          frameworks::calls_autograd_engine(frame.file, frame.name);
      if (calls && (!is_in_call || !sampled.calls.back().node.empty())) {
        sampled.calls.emplace_back();
      }
      if (calls) sampled.calls.back().end = i + 1;
      is_in_call = calls;
    } else if (is_in_call && sampled.calls.back().node.empty()) {
      sampled.calls.back().node = frameworks::node_entered_by(frame.name);
    }
  }
  return sampled;
}

class SampleTies {
 public:
  explicit SampleTies(Profile& profile);

  void tie();

 private:
  // The evaluations of one thread at one level, in order.
  using Nodes = std::vector<Event>;

  const Event* find_node(const Nodes& nodes, Nanos time,
                         std::string_view name) const;
  StackId tied_stack(const std::vector<Nodes>& levels, StackId stack,
                     Nanos time);
  std::uint32_t cell_like(Cell cell, StackId stack);
  void tie_thread(std::uint32_t thread, const std::vector<Nodes>& levels);

  Profile& profile_;
  std::vector<std::optional<Evaluation>> evaluations_;  // By operator cell.
  std::unordered_map<StackId, SampledStack> sampled_;
  std::map<std::tuple<std::uint32_t, StackId, std::uint32_t>, std::uint32_t>
      cells_;
};

SampleTies::SampleTies(Profile& profile) : profile_(profile) {
  evaluations_.reserve(profile.operators.size());
  for (const OperatorCell& cell : profile.operators) {
    evaluations_.push_back(evaluation_of(profile.stacks, cell.stack));
  }
}

const Event* SampleTies::find_node(const Nodes& nodes, Nanos time,
                                   std::string_view name) const {
  const auto after = std::ranges::upper_bound(nodes, time, {}, &Event::start);
  const Event* best = nullptr;
  Nanos best_distance = name.empty() ? 1 : kFarthestNode;
  const auto last = after + std::min(kMostNodesAway, nodes.end() - after);
  for (auto node = after - std::min(kMostNodesAway, after - nodes.begin());
       node != last; ++node) {
    const Nanos distance =
        std::max({Nanos{0}, node->start - time, time - node->end()});
    if (distance < best_distance &&
        frameworks::evaluates_node(
            profile_.stacks.top(profile_.operators[node->cell].stack).name,
            name)) {
      best = &*node;
      best_distance = distance;
    }
  }
  return best;
}

StackId SampleTies::tied_stack(const std::vector<Nodes>& levels, StackId stack,
                               Nanos time) {
  const SampledStack& sampled = sampled_.at(stack);
  StackId tied = kEmptyStack;
  const auto push = [&](std::span<const FrameId> frames) {
    for (const FrameId id : frames) tied = profile_.stacks.push(tied, id);
  };
  std::size_t copied = 0;
  for (std::size_t level = 0;
       level < std::min(levels.size(), sampled.calls.size()); ++level) {
    const EngineCall& call = sampled.calls[level];
    const Event* node = find_node(levels[level], time, call.node);
    if (node == nullptr) continue;
    push(std::span(sampled.frames).first(call.end).subspan(copied));
    copied = call.end;
    if (const auto& evaluation = evaluations_[node->cell]) {
      push(evaluation->frames);
    }
  }
  if (copied == 0) return stack;
  push(std::span(sampled.frames).subspan(copied));
  return tied;
}

std::uint32_t SampleTies::cell_like(Cell cell, StackId stack) {
  const auto [entry, added] = cells_.try_emplace(
      {cell.thread, stack, cell.state}, profile_.cells.size());
  if (added) profile_.cells.push_back({cell.thread, stack, cell.state});
  return entry->second;
}

void SampleTies::tie_thread(std::uint32_t thread,
                            const std::vector<Nodes>& levels) {
  const std::size_t process = profile_.threads[thread].process;
  const std::vector<Nanos>& ticks =
      profile_.captures[profile_.processes[process].capture].ticks;
  std::vector<Span> spans;
  for (const Span& span : profile_.timeline.spans[thread]) {
    const StackId stack = profile_.cells[span.cell].stack;
    auto known = sampled_.find(stack);
    if (known == sampled_.end()) {
      known = sampled_.emplace(stack, find_engine_calls(profile_.stacks, stack))
                  .first;
    }
    Nanos start = span.start;
    for (auto tick = std::ranges::upper_bound(ticks, start);
         !known->second.calls.empty() && tick != ticks.end() &&
         *tick <= span.end;
         ++tick) {
      Span part{std::exchange(start, *tick), *tick, span.cell};
      if (const StackId tied = tied_stack(levels, stack, *tick);
          tied != stack) {
        part.cell = cell_like(profile_.cells[span.cell], tied);
        Cell& from = profile_.cells[span.cell];
        const std::uint64_t samples = std::min<std::uint64_t>(from.samples, 1);
        const auto time =
            std::min<std::uint64_t>(from.time_ns, part.end - part.start);
        from.samples -= samples;
        from.time_ns -= time;
        profile_.cells[part.cell].samples += samples;
        profile_.cells[part.cell].time_ns += time;
      }
      append_span(part, spans);
    }
    append_span({start, span.end, span.cell}, spans);
  }
  profile_.timeline.spans[thread] = std::move(spans);
}

void SampleTies::tie() {
  std::map<std::uint32_t, std::vector<Nodes>> threads;
  for (const Event& event : profile_.timeline.operators) {
    const std::optional<Evaluation>& evaluation = evaluations_[event.cell];
    if (!evaluation) continue;
    std::vector<Nodes>& levels = threads[profile_.operators[event.cell].thread];
    levels.resize(std::max(levels.size(), evaluation->level + 1));
    levels[evaluation->level].push_back(event);
  }
  for (auto& [thread, levels] : threads) {
    for (Nodes& nodes : levels) std::ranges::sort(nodes, {}, &Event::start);
    tie_thread(thread, levels);
  }
}

void remove_emptied_cells(Profile& profile) {
  std::vector<bool> has_span(profile.cells.size());
  for (const std::vector<Span>& spans : profile.timeline.spans) {
    for (const Span& span : spans) has_span[span.cell] = true;
  }
  std::vector<std::uint32_t> moved(profile.cells.size());
  std::uint32_t kept = 0;
  for (std::size_t i = 0; i < moved.size(); ++i) {
    if (profile.cells[i].samples == 0 && !has_span[i]) continue;
    moved[i] = kept;
    profile.cells[kept++] = profile.cells[i];
  }
  profile.cells.resize(kept);
  for (std::vector<Span>& spans : profile.timeline.spans) {
    for (Span& span : spans) span.cell = moved[span.cell];
  }
}

}  // namespace

void tie_samples_to_forward(Profile& profile) {
  if (profile.timeline.operators.empty()) return;
  SampleTies(profile).tie();
  remove_emptied_cells(profile);
}

}  // namespace gpuprof::profile
