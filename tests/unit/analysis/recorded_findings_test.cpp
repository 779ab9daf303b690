// Findings on captures of real runs of tests/workloads, with their folders and
// host renamed. The lines are those that the workloads marked at the time.
#include <catch2/catch.hpp>

#include "lib/profile/open.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {

TEST_CASE("a recorded job has the findings that were planted in it") {
  const auto [name, expected] = GENERATE(table<std::string, Places>({
      {"train_transformer", Places{}},
      {"slow_loader", Places{"data_loader slow_loader.py:24"}},
      {"gc_gil", Places{"gil gc_gil.py:26", "gc gc_gil.py:32"}},
      {"ddp_straggler", Places{"straggler ddp_straggler.py:30"}},
      // These two ran on the stand-in for CUDA.
      {"ddp_nccl_lock", Places{"hang ddp_nccl.py:38"}},
      // The last is the sleep between its steps.
      {"tensor_leak",
       Places{"leak tensor_leak.py:27", "cycle tensor_leak.py:31",
              "peak tensor_leak.py:36", "python tensor_leak.py:63"}},
  }));
  CAPTURE(name);
  const Profile profile =
      open_files({GPUPROF_FIXTURES "/findings/" + name + ".gpuprof"}, {});
  CHECK(places(diagnose(View(profile, {}))) == expected);
}

}  // namespace gpuprof::analysis::testing
