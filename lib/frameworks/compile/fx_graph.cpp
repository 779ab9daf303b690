#include "lib/frameworks/compile/fx_graph.h"

#include <algorithm>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/compile/scan.h"

namespace gpuprof::frameworks::compile {
namespace {

// From "# File: /job/model.py:28 in forward, code: y = y.abs()".
TracedLine line_in_comment(std::string_view comment) {
  const std::string_view place = before(after(comment, " File: "), ", code: ");
  const std::string_view path = place.substr(0, place.rfind(" in "));
  const std::size_t colon = path.rfind(':');
  const auto number = parse_integer<int>(path.substr(colon + 1));
  if (path.size() == place.size() || colon == path.npos || !number) return {};
  return {std::string(path.substr(0, colon)),
          std::string(source_name(after(place.substr(path.size()), " in "))),
          *number, std::string(trimmed(after(comment, ", code: ")))};
}

}  // namespace

// A node reads: add: "f32[8]cpu" = torch.ops.aten.add.Tensor(a, 1);  a = None
FxGraph::FxGraph(std::string_view text,
                 const std::set<std::string_view>& library_calls) {
  std::unordered_map<std::string_view, NodeId> ids;
  auto line = by_line_.try_emplace({}).first;
  std::uint32_t block = 0;
  for (std::string_view statement : lines_in(text)) {
    statement = trimmed(statement);
    // A subgraph, which has names of its own.
    if (statement.starts_with("class ") && !nodes_.empty()) break;
    if (statement.starts_with('#')) {
      line = by_line_.try_emplace(line_in_comment(statement)).first;
      ++block;
      continue;
    }
    const std::string_view value = before(after(statement, " = "), ";  ");
    if (value.empty() || statement.starts_with("def ")) continue;

    const std::string_view qualified = after(before(value, "("), kOperatorCall);
    Node node{first_word(after(qualified, ".")), &line->first, block};
    node.is_library_call = library_calls.contains(node.name);
    node.is_view =
        node.name.empty() || std::ranges::count(kViewOperators, node.name) > 0;
    for (const std::string_view word :
         split(node.name.empty() ? value : after(value, "("), " ,()[]")) {
      if (const auto input = ids.find(word); input != ids.end()) {
        node.inputs.push_back(input->second);
      }
    }
    const auto id = static_cast<NodeId>(nodes_.size());
    ids[first_word(statement)] = id;
    line->second.push_back(id);
    nodes_.push_back(std::move(node));
  }
}

std::vector<FxGraph::NodeId> FxGraph::pending(NodeId last,
                                              bool allows_library_calls) {
  std::vector<NodeId> found = {last};
  nodes_[last].last_walk = ++walks_;
  for (std::size_t next = 0; next < found.size(); ++next) {
    const Node& node = nodes_[found[next]];
    steps_left_ -= 1 + std::ssize(node.inputs);
    if (steps_left_ < 0 || (node.is_library_call && !allows_library_calls)) {
      return {};
    }
    for (const NodeId id : node.inputs) {
      Node& input = nodes_[id];
      if (input.has_run || input.last_walk == walks_) continue;
      input.last_walk = walks_;
      found.push_back(id);
    }
  }
  return found;
}

const std::vector<FxGraph::NodeId>& FxGraph::pending_at(
    const TracedLine& line) {
  std::vector<NodeId>& ids = by_line_[line];
  steps_left_ -= std::ssize(ids);
  std::erase_if(
      ids, [this](NodeId id) { return nodes_[id].has_run || steps_left_ < 0; });
  return ids;
}

void FxGraph::run_library_call(std::string_view name, const TracedLine& line) {
  const std::vector<NodeId>& ids = pending_at(line);
  const auto call = std::ranges::find(
      ids, name, [this](NodeId id) { return nodes_[id].name; });
  if (call == ids.end()) return;
  // Whatever it needs has run, even if we did not see it.
  for (const NodeId id : pending(*call, true)) nodes_[id].has_run = true;
}

bool FxGraph::run_kernel_part(const TracedLine& line, Operations& operations) {
  // The line may come again in every layer. The part ends in the first of its
  // blocks that can run now, and takes as much of that as it can.
  std::vector<NodeId> part;
  for (const NodeId id : pending_at(line)) {
    if (!part.empty() && nodes_[id].block != nodes_[part.front()].block) break;
    std::vector<NodeId> needed = pending(id, false);
    // Views of a weight, which a later library call reads, are no kernel.
    if (std::ranges::any_of(
            needed, [this](NodeId other) { return !nodes_[other].is_view; })) {
      part = std::move(needed);
    }
  }
  for (const NodeId id : part) {
    nodes_[id].has_run = true;
    if (!nodes_[id].is_view) ++operations[*nodes_[id].line];
  }
  return !part.empty();
}

}  // namespace gpuprof::frameworks::compile
