#include <array>
#include <numeric>

#include "lib/analysis/query/modules/module_tree.h"
#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"

namespace gpuprof::report::viewer {
namespace {

using analysis::ModuleTree;

std::vector<std::uint32_t> ids_below(std::size_t count) {
  std::vector<std::uint32_t> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

void write_module_tree(const profile::StackTree& stacks, bool folds_layers,
                       Output& output) {
  using Node = ModuleTree::Node;
  const ModuleTree tree(stacks, {.folds_layers = folds_layers});
  const std::string prefix = folds_layers ? "folded" : "all";
  Table(output, prefix + "Modules", tree.nodes())
      .column("name", [](const Node& n) { return n.frame.name; })
      .column("className", [](const Node& n) { return n.frame.qualified_name; })
      .column("parent", &Node::parent)
      .column("depth", &Node::depth)
      .column("isIndex", &Node::is_index);

  std::vector<ModuleTree::NodeId> members;
  const std::vector<std::uint32_t> places = ids_below(tree.place_count());
  for (const std::uint32_t id : places) {
    const auto& nodes = tree.place(id).nodes;
    members.insert(members.end(), nodes.begin(), nodes.end());
  }
  Table(output, prefix + "Places", places)
      .column("innermost", [&](auto id) { return tree.place(id).innermost; })
      .column("pass", [&](auto id) { return tree.place(id).pass; })
      .column("count", [&](auto id) { return tree.place(id).nodes.size(); });
  Table(output, prefix + "Members", members).column("module", std::identity());

  const std::vector<std::uint32_t> ids =
      ids_below(tree.has_modules() ? stacks.size() : 0);
  Table(output, "stacks", ids).rising_column(prefix + "Place", [&](auto id) {
    return tree.place_id(id);
  });
}

}  // namespace

void write_module_tables(const Scope& scope, bool in_flame_graph,
                         Output& output) {
  const std::array one_row = {in_flame_graph};
  Table(output, "job", one_row).column("modules", std::identity());
  for (const bool folds_layers : {false, true}) {
    write_module_tree(scope.view().stacks(), folds_layers, output);
  }
}

}  // namespace gpuprof::report::viewer
