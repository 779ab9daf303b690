#include "lib/report/export/flame/flame_graph.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"
#include "lib/report/export/flame/flame_graph_script.h"

namespace gpuprof::report {
namespace {

using Kind = profile::Frame::Kind;

constexpr std::size_t kRowHeight = 18;
constexpr std::size_t kHeaderHeight = 66;
// In percent of the width: the least that is drawn, and that has a caption.
constexpr double kNarrowestBox = 0.01;
constexpr double kNarrowestCaption = 1.2;

constexpr std::string_view kStyle = R"(<style>
#boxes > svg { cursor: pointer }
#boxes rect { stroke: white; stroke-width: 0.6 }
#boxes > svg:hover rect { stroke: black; stroke-width: 2 }
.hidden, .narrow text, #controls { display: none }
.caller, .searching > svg:not(.match) { opacity: 0.45 }
.match rect { fill: #e98cf0 }
.scripted #controls { display: inline }
#controls div { display: flex; justify-content: end; align-items: center;
  gap: 8px; padding: 5px 8px; font: 12px sans-serif }
</style>
)";

constexpr std::string_view kControls =
    "<foreignObject id='controls' width='100%' height='34'>"
    "<div xmlns='http://www.w3.org/1999/xhtml'><span id='matched'></span>"
    "<input id='search' placeholder='Search' aria-label='Search'/>"
    "<button id='reset' disabled=''>Reset</button></div></foreignObject>\n";

struct Box {
  std::uint32_t label;
  std::size_t depth;  // Zero for an outermost frame.
  std::uint64_t start;
  std::uint64_t value;
};

struct Look {
  std::string label;
  std::string caption;
  std::string fill;
  std::string note = {};
};

std::string escape(std::string_view bytes) {
  const std::string text = printable(bytes);
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // XML has no way to write U+FFFE and U+FFFF.
    const bool forbidden = i >= 2 && text.compare(i - 2, 2, "\xEF\xBF") == 0 &&
                           static_cast<unsigned char>(text[i]) > 0xBD;
    result += text[i] == '<'   ? "&lt;"
              : text[i] == '>' ? "&gt;"
              : text[i] == '&' ? "&amp;"
              : forbidden      ? "\xBD"
                               : std::string_view(text).substr(i, 1);
  }
  return result;
}

double percent_of(std::uint64_t value, std::uint64_t total) {
  return 100 * static_cast<double>(value) / static_cast<double>(total);
}

std::vector<const LabelledStacks::Stack*> in_order(
    const LabelledStacks& labelled) {
  std::vector<const LabelledStacks::Stack*> stacks;
  stacks.reserve(labelled.stacks.size());
  for (const auto& stack : labelled.stacks) stacks.push_back(&stack);
  std::ranges::sort(stacks, [&](const auto* a, const auto* b) {
    return std::ranges::lexicographical_compare(
        a->labels, b->labels, [&](std::uint32_t x, std::uint32_t y) {
          return x != y && std::tie(labelled.labels[x], x) <
                               std::tie(labelled.labels[y], y);
        });
  });
  return stacks;
}

// Sorted stacks that share a prefix lie together, and share its boxes.
std::vector<Box> lay_out(const LabelledStacks& labelled, std::uint64_t total) {
  std::vector<Box> boxes;
  std::vector<std::size_t> open;
  std::uint64_t position = 0;
  const auto close_to = [&](std::size_t depth) {
    for (; open.size() > depth; open.pop_back()) {
      Box& box = boxes[open.back()];
      box.value = position - box.start;
      // Its callees are no wider, and so have gone already.
      if (percent_of(box.value, total) < kNarrowestBox) boxes.pop_back();
    }
  };
  for (const LabelledStacks::Stack* stack : in_order(labelled)) {
    const std::vector<std::uint32_t>& labels = stack->labels;
    std::size_t shared = 0;
    while (shared < std::min(open.size(), labels.size()) &&
           boxes[open[shared]].label == labels[shared]) {
      ++shared;
    }
    close_to(shared);
    while (open.size() < labels.size()) {
      boxes.push_back({labels[open.size()], open.size(), position, 0});
      open.push_back(boxes.size() - 1);
    }
    position += stack->value;
  }
  close_to(0);
  return boxes;
}

// The name, and the file without its directory.
std::string caption_of(const std::string& label, Kind kind) {
  const std::size_t place = label.rfind(" (");
  if (kind != Kind::kPython || place == label.npos) return label;
  return label.substr(0, place + 2) +
         std::string(base_name(std::string_view(label).substr(place + 2)));
}

std::string colour_of(const std::string& label, Kind kind) {
  const std::size_t hash = std::hash<std::string>()(label);
  const auto shade = [hash](std::size_t hue, int saturation) {
    return fmt::format("hsl({},{}%,{}%)", hue + hash % 22, saturation,
                       72 + hash / 22 % 9);
  };
  switch (kind) {
    case Kind::kPython:
      return shade(30, 90);
    case Kind::kNative:
      return shade(198, 60);
    case Kind::kOperator:
      return shade(346, 85);
    case Kind::kModule:
      return shade(262, 70);
    case Kind::kGpu:
      return shade(95, 55);
    case Kind::kCall:
    case Kind::kRange:
      return shade(155, 50);
    default:
      return shade(0, 0);
  }
}

std::string colour_of(double change) {
  if (change == 0 || std::isnan(change)) return "hsl(0,0%,88%)";
  return fmt::format("hsl({},85%,{:.0f}%)", change > 0 ? 4 : 214,
                     88 - 26 * std::min(std::abs(change), 1.0));
}

// "1,234,567".
std::string grouped(std::uint64_t value) {
  std::string digits = std::to_string(value);
  for (std::size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(end - 3, 1, ',');
  }
  return digits;
}

void write_box(const Box& box, std::size_t row, const Look& look,
               std::uint64_t total, std::string_view unit, Output& output) {
  const double width = percent_of(box.value, total);
  const auto characters = std::ranges::count_if(
      printable(look.label), [](char byte) { return (byte & 0xC0) != 0x80; });
  // A nested <svg> clips its text, whatever the window's width.
  output.print(
      "<svg x='{:.4f}%' y='{}' width='{:.4f}%' height='{}'{} "
      "data-box='{} {} {} {}'><title>{}: {} {}, {:.1f}%{}{}</title>"
      "<rect width='100%' height='100%' fill='{}'/>"
      "<text x='4' y='13'>{}</text></svg>\n",
      percent_of(box.start, total), kHeaderHeight + row * kRowHeight, width,
      kRowHeight, width < kNarrowestCaption ? " class='narrow'" : "", row,
      box.start, box.value, characters, escape(look.label), grouped(box.value),
      escape(unit), width, look.note.empty() ? "" : "\n", escape(look.note),
      look.fill, escape(look.caption));
}

}  // namespace

void write_flame_graph(const LabelledStacks& labelled, const FlameGraph& graph,
                       Output& output) {
  std::uint64_t total = 0;
  for (const auto& stack : labelled.stacks) total += stack.value;
  const std::vector<Box> boxes =
      total > 0 ? lay_out(labelled, total) : std::vector<Box>();
  std::size_t rows = 1;
  for (const Box& box : boxes) rows = std::max(rows, box.depth + 2);

  output.print(
      "<?xml version='1.0' encoding='UTF-8'?>\n"
      "<svg xmlns='http://www.w3.org/2000/svg' width='100%' height='{}' "
      "font-family='sans-serif' font-size='12'>\n"
      "<title>{}</title>\n{}"
      "<rect width='100%' height='100%' fill='white'/>\n"
      "<text x='4' y='21' font-size='16' font-weight='bold'>{}</text>\n"
      "<text x='4' y='40' fill='#555'>{}</text>\n"
      "<text id='details' x='4' y='58'>{}</text>\n{}"
      "<g id='boxes' data-narrow='{}'>\n",
      kHeaderHeight + rows * kRowHeight + 4, escape(graph.title), kStyle,
      escape(graph.title), escape(graph.subtitle),
      total > 0 ? "" : "There is nothing to draw.", kControls,
      kNarrowestCaption);
  if (total > 0) {
    write_box({0, 0, 0, total}, 0,
              {"all", fmt::format("all: {} {}", grouped(total), graph.unit),
               colour_of(0.0)},
              total, graph.unit, output);
  }
  std::vector<std::uint32_t> path;
  for (const Box& box : boxes) {
    path.resize(box.depth);
    path.push_back(box.label);
    const std::string& label = labelled.labels[box.label];
    const Kind kind =
        labelled.kinds.empty() ? Kind::kPython : labelled.kinds[box.label];
    const FlameNote note = graph.note ? graph.note(path) : FlameNote();
    write_box(box, box.depth + 1,
              {label, caption_of(label, kind),
               graph.note ? colour_of(note.change) : colour_of(label, kind),
               note.text},
              total, graph.unit, output);
  }
  output.print("</g>\n<script><![CDATA[\n{}]]></script>\n</svg>\n",
               kFlameGraphScript);
}

}  // namespace gpuprof::report
