#include <algorithm>
#include <map>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/report/export/writers.h"

namespace gpuprof::report {

LabelledStacks label_stacks(const analysis::View& view,
                            const ExportOptions& options, char semicolon,
                            const analysis::ThreadSet& left_out) {
  LabelledStacks result;
  std::unordered_map<std::string, std::uint32_t> ids;
  const auto id_of = [&](const std::string& label,
                         profile::Frame::Kind kind =
                             profile::Frame::Kind::kMarker) {
    std::string text = printable(label);
    std::ranges::replace(text, ';', semicolon);
    const auto [entry, added] = ids.try_emplace(text, result.labels.size());
    if (added) {
      result.labels.push_back(std::move(text));
      result.kinds.push_back(kind);
    }
    return entry->second;
  };
  const profile::StackTree& tree = view.stacks();
  std::vector<std::uint32_t> frame_labels;
  frame_labels.reserve(tree.frame_count());
  for (profile::FrameId id = 0; id < tree.frame_count(); ++id) {
    frame_labels.push_back(id_of(analysis::label(tree.frame(id), options.lines),
                                 tree.frame(id).kind));
  }

  std::map<std::vector<std::uint32_t>, std::uint64_t> values;
  for (const analysis::Sample& sample : view.samples()) {
    if (left_out.contains(sample.thread)) continue;
    std::vector<std::uint32_t> labels;
    if (options.thread_frames) {
      labels = {id_of(fmt::format("[process {}]",
                                  view.process_of(*sample.thread).pid)),
                id_of(fmt::format("[thread {} {}]", sample.thread->tid,
                                  sample.thread->name))};
    }
    for (const profile::FrameId id : tree.frames(sample.stack)) {
      labels.push_back(frame_labels[id]);
    }
    values[std::move(labels)] += sample.value;
  }
  while (!values.empty()) {
    auto node = values.extract(values.begin());
    if (view.shown(node.mapped()) > 0) {
      result.stacks.push_back(
          {std::move(node.key()), view.shown(node.mapped())});
    }
  }
  std::ranges::sort(result.stacks, [&](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(
        a.labels, b.labels, [&](std::uint32_t x, std::uint32_t y) {
          return x != y && result.labels[x] < result.labels[y];
        });
  });
  return result;
}

}  // namespace gpuprof::report
