// Each cause of lost time, beside a healthy job that looks like it.
#include <catch2/catch.hpp>

#include "lib/capture/markers.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

// Ten steps of 100 ms, of which `ticks` are spent in `stack`.
void train(ProfileBuilder& job, std::uint32_t thread, int ticks,
           const Stack& stack, const State& state = running()) {
  for (int step = 0; step < 10; ++step) {
    job.spend(thread, ticks, stack, state)
        .spend(thread, 10 - ticks, {own("train", 20)});
  }
}

}  // namespace

TEST_CASE("a busy thread is no finding") {
  ProfileBuilder job;
  job.spend(job.process(), 500, {own("train", 20)});
  const Diagnosis diagnosis = job.diagnose();
  CHECK(diagnosis.findings.empty());
  CHECK(diagnosis.withheld.empty());
}

TEST_CASE("a wait for the GIL is blamed on its holder, if there is one") {
  const bool holds = GENERATE(true, false);
  ProfileBuilder job;
  const std::uint32_t main = job.process();
  const std::uint32_t hog = job.thread_beside(main, "hog");
  job.spend(main, 60, {own("train", 20)}, gil_wait())
      .spend(main, 40, {own("train", 20)});
  job.spend(hog, 60, {own("tokenize", 40)}, running(holds))
      .spend(hog, 40, {own("tokenize", 41)}, blocked());
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == (holds ? Places{"gil train.py:40"} : Places{}));
  if (holds) CHECK(first_details<GilWait>(diagnosis).holder->name == "hog");
}

TEST_CASE("garbage collection counts, unless an import sets it off") {
  const bool in_import = GENERATE(false, true);
  Stack stack = {own("build", 8), marker(capture::kGc)};
  if (in_import) {
    stack.insert(stack.begin() + 1,
                 python("<frozen importlib._bootstrap>", "_find_and_load"));
  }
  ProfileBuilder job;
  train(job, job.process(), 3, stack);
  CHECK(places(job.diagnose()) ==
        (in_import ? Places{} : Places{"gc train.py:8"}));
}

TEST_CASE("a warm-up is told from a line that keeps recompiling") {
  const int graphs = GENERATE(1, 5);
  const Stack dynamo = {own("train", 30),
                        torch("_dynamo/convert_frame.py", "_compile")};
  Stack backend = dynamo;
  backend.push_back(torch("_dynamo/output_graph.py", "call_user_compiler"));
  ProfileBuilder job;
  const std::uint32_t main = job.process();
  for (int i = 0; i < graphs; ++i) {
    job.spend(main, 10, dynamo)
        .spend(main, 30, backend)
        .spend(main, 10, {own("train", 31)});
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"compile train.py:30"});
  CHECK(first_details<Compilation>(diagnosis).recompiled_graphs ==
        (graphs == 1 ? 0 : 5));
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains("(Dynamo 25%, the backend compiler 75%)"));
}

TEST_CASE("one finding stands for all the processes that have it") {
  ProfileBuilder job;
  for (const int ticks : {3, 6, 4}) {
    train(job, job.process(), ticks, {own("build", 8), marker(capture::kGc)});
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"gc train.py:8"});
  CHECK(diagnosis.findings.at(0).process->pid == 200);
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains(" The same holds for 2 other processes. "));
}

TEST_CASE("too few samples withhold a finding, and say so") {
  ProfileBuilder job;
  job.asked_rate_hz = 1000;
  const std::uint32_t main = job.process();
  job.spend(main, 6, {own("build", 8), marker(capture::kGc)})
      .spend(main, 6, {own("train", 20)});
  const Diagnosis diagnosis = job.diagnose();
  CHECK(diagnosis.findings.empty());
  REQUIRE(diagnosis.withheld.size() == 1);
  CHECK(report::notices_of(diagnosis.withheld).at(0).text ==
        "findings on the time of process 100 are withheld, since it was "
        "sampled only 12 times");
}

TEST_CASE("a GPU that idles after each synchronization") {
  ProfileBuilder job;
  const std::uint32_t main = job.process();
  job.spend(main, 100, {own("train", 20)});
  for (Nanos start = kMillisecond; start < kSecond; start += kMillisecond) {
    job.kernel(main, {own("train", 20)}, start, 700 * kMicrosecond);
    job.synchronize(main, {own("train", 22)}, start + 10 * kMicrosecond,
                    700 * kMicrosecond);
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"sync train.py:22"});
  CHECK(first_details<FrequentSync>(diagnosis).count == 998);
  CHECK(diagnosis.findings.at(0).lost == 998 * 300 * kMicrosecond);
}

TEST_CASE("tiny kernels are a finding only where they leave the GPU idle") {
  const Nanos length = GENERATE(5, 95) * kMicrosecond;
  ProfileBuilder job;
  const std::uint32_t main = job.process();
  job.spend(main, 20, {own("train", 20)});
  for (Nanos i = 1; i <= 1900; ++i) {
    job.kernel(main, {own("train", 20)}, i * 100 * kMicrosecond, length);
  }
  const Diagnosis diagnosis = job.diagnose();
  if (length > 50 * kMicrosecond) {
    CHECK(diagnosis.findings.empty());
    return;
  }
  CHECK(places(diagnosis) == Places{"launch_bound train.py:20"});
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains("1899 of them ran for 5.0 µs each, and then the "
                             "next took 95 µs to come"));
}

TEST_CASE("slow host code matters only while the GPU has no work") {
  const auto [busy, dropped] =
      GENERATE(table<Nanos, int>({{20, 0}, {99, 0}, {20, 5}}));
  ProfileBuilder job;
  const std::uint32_t main = job.process();
  job.process_of(main).dropped.gpu = dropped;
  for (Nanos step = 0; step < 10; ++step) {
    job.spend(main, 2, {own("train", 20)}).spend(main, 8, {own("metrics", 50)});
    job.kernel(main, {own("train", 20)}, (100 * step + 1) * kMillisecond,
               busy * kMillisecond);
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) ==
        (busy == 20 && dropped == 0 ? Places{"python train.py:50"} : Places{}));
  // With events missing, the gaps between the others may not be real.
  CHECK(diagnosis.withheld.size() == (dropped > 0 ? 1 : 0));
}

TEST_CASE("a library in a trace is blamed only where no line is the user's") {
  const bool has_own_line = GENERATE(true, false);
  Stack stack = {python("transformers/trainer.py", "train", 500),
                 python("torch/_ops.py", "__call__", 9)};
  if (has_own_line) stack.insert(stack.begin(), python("train.py", "main", 10));
  ProfileBuilder job;
  const std::uint32_t main = job.process();
  job.spend(main, 100, stack);
  for (Nanos step = 0; step < 10; ++step) {
    job.kernel(main, stack, (100 * step + 1) * kMillisecond, kMillisecond);
  }
  CHECK(places(job.diagnose()) ==
        Places{has_own_line ? "python train.py:10" : "python trainer.py:500"});
}

}  // namespace gpuprof::analysis::testing
