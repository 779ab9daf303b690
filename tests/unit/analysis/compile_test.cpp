// The texts that torch.compile keeps, and the findings from them.
#include <catch2/catch.hpp>

#include "lib/frameworks/compile/generated_code.h"
#include "lib/frameworks/python_files.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

namespace dynamo = frameworks::compile;

TEST_CASE("a guard is told by its subject, and never by its values") {
  using Kind = dynamo::GuardFailure::Kind;
  const auto [text, kind, subject] =
      GENERATE(table<const char*, Kind, const char*>({
          {"self._modules['a'].tag == 'x.size()[0]'    # f()  # m.py:3 in f",
           Kind::kValue, "self.a.tag"},
          {"G['step'] == -7", Kind::kValue, "step"},
          {"___as_tensor(rate).item() == 2.5", Kind::kValue, "rate"},
          {"tensor 'b['ids']' size mismatch at index 0. expected 4, actual 5",
           Kind::kShape, "b['ids']"},
          {"2 <= x.size()[0] <= 10  # why", Kind::kShape, "x"},
          {"len(rows) == 1", Kind::kOther, "len(rows)"},
          {"___check_obj_id(CONFIG['f'], 1234), type=<class 'f'>", Kind::kOther,
           "___check_obj_id(CONFIG['f'])"},
          {"tensor 'x' dtype mismatch. expected Float, actual Double",
           Kind::kOther, "tensor 'x' dtype mismatch"},
      }));
  const auto failure = dynamo::parse_guard_failure(std::string("3/7: ") + text)
                           .value_or(dynamo::GuardFailure{});
  CHECK(failure.refused.frame == 3);
  CHECK(failure.kind == kind);
  CHECK(failure.subject == subject);
  CHECK(!dynamo::parse_guard_failure(text));
}

TEST_CASE("a generated file is known in any cache, and is not the user's") {
  const std::string name = "cxy" + std::string(49, '7') + ".py";
  CHECK(frameworks::origin_of("/scratch/xy/" + name) ==
        frameworks::Origin::kPython);
  CHECK(frameworks::origin_of("/scratch/ab/" + name) ==
        frameworks::Origin::kProject);
}

TEST_CASE("each call of a wrapper has its own layer's lines") {
  const auto trace = [](int line) {
    return "  File \"m.py\", line " + std::to_string(line) + ", in f\n    y\n";
  };
  std::string nodes;
  std::string last = "x";
  const auto add = [&](int line, const std::string& name) {
    const std::string id = name + std::to_string(nodes.size());
    nodes += "# File: m.py:" + std::to_string(line) + " in f, code: y\n" + id +
             ": \"f32[8]\" = torch.ops.aten." + name + ".default(" + last +
             ", 1);  " + last + " = None\n";
    last = id;
  };
  for (const bool is_first : {true, false}) {
    add(1, "mm");
    if (is_first) add(2, "sin");
    if (is_first) add(2, "cos");
    add(3, "add");
    add(1, "view");
  }
  // The second product's step begins before the call of the kernel before it.
  const auto origins = dynamo::origins_of_calls(
      {"def call(args):\n extern_kernels.mm(x)\n cpp_fused_0(a)\n"
       " extern_kernels.mm(a)\n cpp_fused_1(b)\n",
       nodes,
       {{2, trace(1)}, {3, trace(3)}, {3, trace(1)}, {5, trace(3)}}});
  std::vector<std::string> found;
  for (const auto& [line, origin] : origins) {
    found.push_back(std::to_string(origin.traceback.back().line));
    for (const dynamo::TracedLine& other : origin.fused_with) {
      found.back() += "+" + std::to_string(other.line);
    }
    CHECK(origin.is_fused == !origin.fused_with.empty());
  }
  CHECK(found == std::vector<std::string>{"1", "2+3", "1", "3"});
}

TEST_CASE("a function at its limit is a finding only for its eager time") {
  const Frame wrapper = torch("_dynamo/eval_frame.py", "compile_wrapper");
  const Frame caller = own("train", 9);
  const auto [stack, is_eager] = GENERATE_COPY(table<Stack, bool>({
      {{caller, wrapper, own("forward", 3)}, true},
      {{caller, wrapper, own("forward", 3), wrapper, native("sin")}, false},
      {{caller, wrapper, own("forward", 5)}, false},  // At its break.
      {{caller, own("forward", 3)}, false},           // Not through Dynamo.
      {{caller, wrapper, own("other", 3)}, false},
  }));
  const int ticks = GENERATE(10, 40);
  const bool on_gpu = GENERATE(false, true);
  ProfileBuilder job;
  const std::uint32_t main = job.process();
  if (on_gpu) {
    job.spend(main, 100, {caller});
    job.kernel(main, stack, kMillisecond, ticks * job.kPeriod);
    job.kernel(main, {caller}, kMillisecond + ticks * job.kPeriod,
               (99 - ticks) * job.kPeriod);
  } else {
    job.spend(main, ticks, stack).spend(main, 100 - ticks, {caller});
  }
  job.profile().compiled.states[0] = {
      {{.stack = job.stack({own("forward", 1)}),
        .compiles = 8,
        .hit_limit = true,
        .guard_kind = GuardKind::kValue,
        .guard = "self.tag",
        .guard_stack = job.stack({own("forward", 2)})}},
      {{job.stack({own("forward", 5)}), "why"}}};
  const Diagnosis diagnosis = job.diagnose();
  if (!is_eager || ticks < 15) {
    CHECK(places(diagnosis).empty());
    return;
  }
  CHECK(places(diagnosis) == Places{"compile train.py:2"});
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains(on_gpu ? "of GPU work" : "spent 40%"));
}

TEST_CASE("only a function that the capture saw recompiled explains compiles") {
  const bool has_grown = GENERATE(false, true);
  ProfileBuilder job;
  job.spend(job.process(), 100,
            {own("train", 9), torch("_dynamo/convert_frame.py", "_compile")});
  job.profile().compiled.states[0].functions = {
      {.stack = job.stack({own("forward", 1)}),
       .compiles = 5,
       .compiles_before = has_grown ? 4U : 5U,
       .guard_kind = GuardKind::kValue,
       .guard = "self.tag",
       .guard_stack = job.stack({own("forward", 2)})}};
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) ==
        Places{has_grown ? "compile train.py:2" : "compile train.py:9"});
  CHECK((first_text(diagnosis).find("self.tag") != std::string::npos) ==
        has_grown);
}

}  // namespace
}  // namespace gpuprof::analysis::testing
