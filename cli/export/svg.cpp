// A flame graph with its root at the top. Each box has a tooltip.
#include <algorithm>

#include "cli/export/writers.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

constexpr double kWidth = 1400;
constexpr double kNarrowest = 0.2;
constexpr std::size_t kRowHeight = 17;

struct Box {
  std::uint32_t label;
  std::size_t depth;
  std::uint64_t start;
  std::uint64_t value;
};

std::string escape(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // XML has no way to write U+FFFE and U+FFFF.
    const bool forbidden = i >= 2 && text.substr(i - 2, 2) == "\xEF\xBF" &&
                           static_cast<unsigned char>(text[i]) > 0xBD;
    result += text[i] == '<'   ? "&lt;"
              : text[i] == '>' ? "&gt;"
              : text[i] == '&' ? "&amp;"
              : forbidden      ? "\xBD"
                               : text.substr(i, 1);
  }
  return result;
}

// Sorted stacks that share a prefix lie together, and share its boxes.
std::vector<Box> lay_out(const LabelledStacks& labelled, std::uint64_t& total) {
  std::vector<Box> boxes;
  std::vector<std::size_t> open;
  for (const auto& [labels, value] : labelled.stacks) {
    std::size_t shared = 0;
    while (shared < std::min(open.size(), labels.size()) &&
           boxes[open[shared]].label == labels[shared]) {
      ++shared;
    }
    open.resize(shared);
    while (open.size() < labels.size()) {
      boxes.push_back({labels[open.size()], open.size(), total, 0});
      open.push_back(boxes.size() - 1);
    }
    for (const std::size_t box : open) boxes[box].value += value;
    total += value;
  }
  return boxes;
}

// The name, and the file without its directory.
std::string caption(const std::string& label) {
  const std::size_t place = label.rfind(" (");
  if (place == label.npos) return label;
  return label.substr(0, place + 2) +
         std::string(base_name(std::string_view(label).substr(place + 2)));
}

}  // namespace

void write_svg(const analysis::View& view, const ExportOptions& options,
               Output& output) {
  const LabelledStacks labelled = label_stacks(view, options);
  std::uint64_t total = 0;
  std::vector<Box> boxes = lay_out(labelled, total);
  const auto share = [total](std::uint64_t value) {
    return static_cast<double>(value) / static_cast<double>(total);
  };
  std::erase_if(boxes, [&](const Box& box) {
    return share(box.value) * kWidth < kNarrowest;
  });
  std::size_t rows = 1;
  for (const Box& box : boxes) rows = std::max(rows, box.depth + 2);

  const std::string_view unit =
      view.options().metric == analysis::Metric::kSamples ? "samples"
      : is_of_memory(view.options().metric)               ? "bytes"
                                                          : "µs";
  output.print(
      "<?xml version='1.0' encoding='UTF-8'?>\n"
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' "
      "font-family='sans-serif' font-size='12'>\n"
      "<rect width='100%' height='100%' fill='white'/><text x='3' "
      "y='12'>gpuprof: {}, {} {} in all</text>\n",
      kWidth, rows * kRowHeight, name_of(view.options().metric), total, unit);
  for (const Box& box : boxes) {
    const std::string& label = labelled.labels[box.label];
    // A nested <svg> clips its text.
    output.print(
        "<svg x='{:.2f}' y='{}' width='{:.2f}' height='{}'><title>{}: {} {}, "
        "{:.1f}%</title>"
        "<rect width='100%' height='100%' fill='hsl({},85%,70%)' "
        "stroke='white'/><text x='3' y='12'>{}</text></svg>\n",
        share(box.start) * kWidth, (box.depth + 1) * kRowHeight,
        share(box.value) * kWidth, kRowHeight, escape(label), box.value, unit,
        100 * share(box.value), std::hash<std::string>()(label) % 55,
        escape(caption(label)));
  }
  output.write("</svg>\n");
}

}  // namespace gpuprof::cli
