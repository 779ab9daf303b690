#include <catch2/catch.hpp>

#include "lib/analysis/query/modules/module_rows.h"
#include "lib/capture/markers.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

Frame in_net(const std::string& name, const std::string& class_name,
             const std::string& outer_classes) {
  return {.kind = Frame::Kind::kModule,
          .name = name,
          .qualified_name = class_name,
          .model = "Net",
          .outer_classes = outer_classes};
}

struct ModuleFixture {
  ProfileBuilder builder;
  std::uint32_t thread = builder.process();

  Frame block0 = in_net("blocks.0", "Block", "Net/ModuleList");
  Frame block1 = in_net("blocks.1", "Block", "Net/ModuleList");
  Frame up = in_net("blocks.1.up", "Linear", "Net/ModuleList/Block");
  Frame down = in_net("blocks.1.down", "Linear", "Net/ModuleList/Block");
  Frame backward = torch("autograd/__init__.py", "backward");
  Frame of = marker(capture::kBackwardOf);
  Frame node = {.kind = Frame::Kind::kOperator,
                .name = "autograd::engine::evaluate_function: MmBackward0"};

  // Each row as "NAME CLASS forward/backward/recompute/self", in ticks.
  std::vector<std::string> rows(ModuleTreeOptions options = {}) {
    ViewOptions shown;
    shown.metric = Metric::kSamples;
    shown.modules = true;
    const View view(builder.profile(), shown);
    std::vector<std::string> texts;
    for (const Row& row : module_rows(view, view.samples(), options)) {
      const Passes passes = row.passes.value_or(Passes{});
      texts.push_back(row.frame.name + " " + row.frame.qualified_name + " " +
                      std::to_string(passes.forward) + "/" +
                      (passes.is_tied ? std::to_string(passes.backward) : "-") +
                      "/" + std::to_string(passes.recompute) + "/" +
                      std::to_string(row.self));
    }
    return texts;
  }
};

using Texts = std::vector<std::string>;

}  // namespace

TEST_CASE_METHOD(ModuleFixture, "modules that are never called have rows") {
  builder.spend(thread, 1, {own("f", 1), block0})
      .spend(thread, 2, {own("f", 1), block1, block1, up})
      .spend(thread, 4, {block1, {Frame::Kind::kModule, "", "Softmax"}})
      .spend(thread, 8, {backward});
  CHECK(rows() == Texts{"Net Net 7/-/0/0", "blocks ModuleList 7/-/0/0",
                        "blocks.1 Block 6/-/0/0",
                        "blocks.1.[Softmax] Softmax 4/-/0/4",
                        "blocks.1.up Linear 2/-/0/2", "blocks.0 Block 1/-/0/1",
                        "[backward, not tied]  0/-/0/8"});
  CHECK(rows({.folds_layers = true})[2] == "blocks.* Block 7/-/0/1");
}

TEST_CASE_METHOD(ModuleFixture, "the layers of a Sequential are not folded") {
  builder.spend(thread, 2, {in_net("mlp.0", "Linear", "Net/Sequential")})
      .spend(thread, 1, {in_net("mlp.2", "Linear", "Net/Sequential")});
  CHECK(rows({.folds_layers = true}) == rows());
}

TEST_CASE_METHOD(ModuleFixture,
                 "recomputation is not of the node that asks for it") {
  const Frame checkpoint = torch("utils/checkpoint.py", "checkpoint");
  const Frame again = torch("utils/checkpoint.py", "recompute_fn");
  builder.spend(thread, 8, {backward, of, block1, checkpoint, down, node})
      .spend(thread, 4,
             {backward, of, block1, checkpoint, down, node, again, up})
      .spend(thread, 2, {backward, of, block1, checkpoint, down, node, again})
      .spend(thread, 1, {backward, of, own("loss", 2), node});
  CHECK(rows() == Texts{"Net Net 0/8/6/0", "blocks ModuleList 0/8/6/0",
                        "blocks.1 Block 0/8/6/2",
                        "blocks.1.down Linear 0/8/0/8",
                        "blocks.1.up Linear 0/0/4/4", "[no module]  0/1/0/1"});
  CHECK(rows({.ties_backward = false}) ==
        Texts{"Net Net 0/-/4/0", "blocks ModuleList 0/-/4/0",
              "blocks.1 Block 0/-/4/0", "blocks.1.up Linear 0/-/4/4",
              "[backward, not tied]  0/-/0/9", "[no module]  0/-/2/2"});
}

TEST_CASE_METHOD(ModuleFixture, "a view has modules only if asked") {
  builder.spend(thread, 1, {own("f", 1), block0, own("g", 2)});
  const View view(builder.profile(), {});
  CHECK(view.stacks().frames(view.samples().at(0).stack).size() == 2);
}

}  // namespace gpuprof::analysis::testing
