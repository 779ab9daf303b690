// The texts that are read from torch.compile's records in a job.
#include "lib/frameworks/compile/generated_code.h"
#include "lib/frameworks/compile/scan.h"
#include "tests/fuzz/target.h"

namespace gpuprof::fuzz {
namespace {

namespace dynamo = frameworks::compile;

// The input has a guard's failure, a wrapper and a graph, with a ~ after each.
Verdict parse_compile_texts(std::string_view input) {
  const std::string_view failure = dynamo::before(input, "~");
  const std::string_view rest = dynamo::after(input, "~");
  const std::string trace(dynamo::after(failure, "trace:\n"));
  const auto origins =
      dynamo::origins_of_calls({std::string(dynamo::before(rest, "~")),
                                std::string(dynamo::after(rest, "~")),
                                {{2, trace}, {2, ""}, {4, trace}}});
  for (const auto& [line, origin] : origins) {
    FUZZ_REQUIRE(line > 0 && !origin.traceback.empty());
  }
  FUZZ_REQUIRE(!dynamo::has(dynamo::break_summary(failure), "\n"));
  return dynamo::parse_guard_failure(failure) && !origins.empty()
             ? Verdict::kAccepted
             : Verdict::kRefused;
}

const Registration kCompileTexts({
    .name = "compile_texts",
    .run = parse_compile_texts,
    .seeds =
        [] {
          return Seeds{
              "0/1: 2 <= G['a']._modules['b'].size()[0]  # x\n"
              "User stack trace:\n  File \"m.py\", line 3, in f\n    y\n~"
              "def call(args):\n cpp_fused_0(a)\n extern_kernels.mm(a)\n"
              " k.run(a)\n~"
              "# File: m.py:3 in f, code: y\n"
              "a: \"f32\" = torch.ops.aten.sin.default(x);  x = None\n"
              "b = torch.ops.aten.mm.default(a, a)\nc = b[0]\n"};
        },
    .quick_runs = 3000,
    .max_length = 1024,
});

}  // namespace
}  // namespace gpuprof::fuzz
