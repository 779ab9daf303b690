#include "lib/report/diff.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "lib/capture/markers.h"
#include "lib/report/export/flame/flame_graph.h"

namespace gpuprof::diff {
namespace {

using Path = std::vector<std::uint32_t>;

// Both captures' stacks under one set of labels.
class Boxes {
 public:
  explicit Boxes(const Comparison& comparison);

  const report::LabelledStacks& labelled() const { return labelled_; }
  report::FlameNote note(std::span<const std::uint32_t> path) const;

 private:
  // Places in `labelled_.stacks`, which is sorted. A box covers those that
  // begin with its path.
  using Range = std::pair<std::size_t, std::size_t>;

  Range range_of(std::span<const std::uint32_t> path) const;
  Measure measure(Range range) const;
  std::size_t count_tests() const;

  const Comparison& comparison_;
  report::LabelledStacks labelled_;
  std::vector<const Part*> parts_;
  std::vector<std::size_t> first_parts_;  // Of each stack, and then the end.
  std::size_t tests_ = 0;
};

Boxes::Boxes(const Comparison& comparison) : comparison_(comparison) {
  std::vector<std::string>& labels = labelled_.labels;
  labels = {std::string(capture::kNoPythonFrames)};
  // A line that has moved is shown where it is now.
  for (const std::size_t side : {kBefore, kAfter}) {
    const profile::StackTree& stacks = comparison.view(side).stacks();
    for (profile::FrameId id = 0; id < stacks.frame_count(); ++id) {
      const std::size_t same = comparison.identity(side, id).line;
      labels.resize(std::max(labels.size(), same + 1));
      labelled_.kinds.resize(labels.size(), profile::Frame::Kind::kMarker);
      labels[same] = analysis::label(stacks.frame(id));
      labelled_.kinds[same] = stacks.frame(id).kind;
    }
  }

  std::map<Path, std::vector<const Part*>> by_path;
  Both<std::unordered_map<profile::StackId, std::vector<const Part*>*>> known;
  for (const Part& part : comparison.parts()) {
    std::vector<const Part*>*& parts = known[part.side][part.stack];
    if (parts == nullptr) {
      Path path = comparison.view(part.side).stacks().frames(part.stack);
      for (std::uint32_t& id : path) {
        id = comparison.identity(part.side, id).line;
      }
      parts = &by_path[path.empty() ? Path{0} : path];
    }
    parts->push_back(&part);
  }
  for (const auto& [path, parts] : by_path) {
    double mean = 0;
    for (const Part* part : parts) {
      const Lane& lane = comparison.lanes()[part->lane];
      mean += part->value / total(lane.work[part->side]) / 2;
    }
    labelled_.stacks.push_back({path, static_cast<std::uint64_t>(std::llround(
                                          shown(comparison, mean)))});
    first_parts_.push_back(parts_.size());
    parts_.insert(parts_.end(), parts.begin(), parts.end());
  }
  first_parts_.push_back(parts_.size());
  tests_ = count_tests();
}

Boxes::Range Boxes::range_of(std::span<const std::uint32_t> path) const {
  const auto& stacks = labelled_.stacks;
  const auto first =
      std::ranges::partition_point(stacks, [path](const auto& stack) {
        return std::ranges::lexicographical_compare(stack.labels, path);
      });
  const auto end =
      std::partition_point(first, stacks.end(), [path](const auto& stack) {
        return std::ranges::mismatch(path, stack.labels).in1 == path.end();
      });
  return {first - stacks.begin(), end - stacks.begin()};
}

Measure Boxes::measure(Range range) const {
  const std::size_t first = first_parts_[range.first];
  return comparison_.measure(
      std::span(parts_).subspan(first, first_parts_[range.second] - first));
}

// A box with a single callee and no time of its own is the same test as that.
std::size_t Boxes::count_tests() const {
  std::size_t tests = 0;
  const auto& stacks = labelled_.stacks;
  std::vector<Range> pending = {{0, stacks.size()}};
  while (!pending.empty()) {
    const auto [first, end] = pending.back();
    pending.pop_back();
    if (first == end || !comparison_.can_change(measure({first, end}))) {
      continue;
    }
    ++tests;
    const Path& path = stacks[first].labels;
    const std::size_t shared =
        std::ranges::mismatch(path, stacks[end - 1].labels).in1 - path.begin();
    for (std::size_t at = path.size() == shared ? first + 1 : first; at < end;
         at = pending.back().second) {
      pending.push_back(
          range_of(std::span(stacks[at].labels).first(shared + 1)));
    }
  }
  return tests;
}

report::FlameNote Boxes::note(std::span<const std::uint32_t> path) const {
  // So that the least real change is still plainly a colour.
  constexpr double kPalest = 0.3;
  const Range range = range_of(path);
  if (range.first == range.second) return {};
  const Change change = comparison_.judge(measure(range), tests_);
  report::FlameNote note{
      .text = fmt::format(
          "{} before, {} after: {}", amount_text(comparison_, change.before),
          amount_text(comparison_, change.after),
          change.is_real ? relative_text(change) : "no change beyond noise")};
  if (change.is_real) {
    const double share =
        change.difference() / std::max(change.before, change.after);
    note.change = std::copysign(kPalest, share) + (1 - kPalest) * share;
  }
  return note;
}

}  // namespace

void write_flame_graph(const Result& result, report::Output& output) {
  const Comparison& comparison = result.comparison;
  const Boxes boxes(comparison);
  report::write_flame_graph(
      boxes.labelled(),
      {.title = fmt::format("From {} to {}: {}{}", result.files[kBefore],
                            result.files[kAfter], name_of(comparison.metric()),
                            unit_text(comparison)),
       .subtitle = "Red is more, blue is less, and grey is no change beyond "
                   "noise. A width is the mean of before and after.",
       .unit = is_of_memory(comparison.metric()) ? "bytes" : "µs",
       .note = [&boxes](auto path) { return boxes.note(path); }},
      output);
}

}  // namespace gpuprof::diff
