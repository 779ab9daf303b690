// Hangs and stragglers, beside healthy jobs that look like them.
#include <catch2/catch.hpp>

#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

Stack collective(const std::string& name, int line) {
  return {own("train", line), torch("distributed/distributed_c10d.py", name)};
}

// Rank 1 is in `stack`, and the other three wait in all_reduce.
Diagnosis with_one_rank_in(ProfileBuilder& job, int ticks, const Stack& stack,
                           const State& state) {
  for (int rank = 0; rank < 4; ++rank) {
    job.spend(job.process(rank), ticks,
              rank == 1 ? stack : collective("all_reduce", 49),
              rank == 1 ? state : blocked());
  }
  return job.diagnose();
}

// Fifty steps of 100 ms, in which the rank `slow` spends `extra` ticks more.
void train_ranks(ProfileBuilder& job, int slow, int extra) {
  for (int rank = 0; rank < 4; ++rank) {
    const std::uint32_t thread = job.process(rank);
    for (int step = 0; step < 50; ++step) {
      job.spend(thread, 9 - extra, {own("forward", 20)});
      if (rank == slow) job.spend(thread, extra, {own("log", 33)});
      job.spend(thread, rank == slow ? 1 : 1 + extra,
                collective("all_reduce", 49), blocked());
    }
  }
}

}  // namespace

TEST_CASE("the rank that the others wait for in a hang") {
  const auto [state, position, advice] =
      GENERATE(table<State, std::string, std::string>({
          {blocked("futex"), "lock", "Find the thread that should release it."},
          {blocked("read"), "read", "Find out why that call does not return."},
          {running(), "running", "it never ends."},
          {{Activity::kStopped, false, ""}, "stopped", "continue it."},
      }));
  ProfileBuilder job;
  const Diagnosis diagnosis =
      with_one_rank_in(job, 300, {own("save", 35)}, state);
  CHECK(places(diagnosis) == Places{"hang train.py:35"});
  CHECK(diagnosis.findings.at(0).process->rank == 1);
  CHECK(diagnosis.findings.at(0).lost == 3 * kSecond);
  CHECK_THAT(
      first_text(diagnosis),
      Catch::Contains("(ranks 0,2-3: all_reduce at train.py:49; rank 1: " +
                      position + " at train.py:35)") &&
          Catch::EndsWith(advice));
}

TEST_CASE("an instant shows a hang only in a wait that nothing will end") {
  const auto [syscall, is_hang] =
      GENERATE(table<std::string, bool>({{"futex", true},
                                         {"flock", true},
                                         {"clock_nanosleep", false},
                                         {"read", false}}));
  ProfileBuilder job;
  const Diagnosis diagnosis =
      with_one_rank_in(job, 1, {own("save", 35)}, blocked(syscall));
  CHECK(places(diagnosis) == (is_hang ? Places{"hang train.py:35"} : Places{}));
  if (is_hang) {
    CHECK_THAT(first_text(diagnosis), Catch::StartsWith("Rank 1 may be stuck"));
  }
}

TEST_CASE("a folder named like PyTorch does not hide a hang") {
  const auto [file, is_pytorch] = GENERATE(table<std::string, bool>({
      {"/conda/envs/pytorch/lib/python3.12/threading.py", false},
      {"/conda/envs/torch/lib/python3.12/threading.py", false},
      {"/home/me/torch/locks.py", false},
      {"/env/lib/python3.12/site-packages/lightning/pytorch/core.py", false},
      {"/conda/envs/torch/lib/python3.12/site-packages/torch/hub.py", true},
      {"/src/pytorch/torch/futures/__init__.py", true},
  }));
  CAPTURE(file);
  ProfileBuilder job;
  // A lock inside PyTorch may be a wait for a collective that is not known by
  // name.
  CHECK(with_one_rank_in(job, 1, {own("save", 35), python(file, "wait")},
                         blocked())
            .findings.size() == (is_pytorch ? 0 : 1));
}

TEST_CASE("a rank in another collective is the odd one out") {
  ProfileBuilder job;
  const Diagnosis diagnosis =
      with_one_rank_in(job, 300, collective("barrier", 60), blocked());
  CHECK(places(diagnosis) == Places{"hang train.py:60"});
  CHECK(first_details<Hang>(diagnosis).shape == Hang::Shape::kDifferentCalls);
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains("the odd one out is rank 1"));
}

TEST_CASE(
    "where all ranks wait alike, none is blamed, and a missing one is named") {
  ProfileBuilder job;
  for (const int rank : {0, 1, 3}) {
    job.spend(job.process(rank), 300, collective("all_reduce", 49), blocked());
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"hang train.py:49"});
  CHECK_FALSE(diagnosis.findings.at(0).blames_process);
  CHECK(first_details<Hang>(diagnosis).missing_ranks == std::vector{2});
}

TEST_CASE("a long transfer is no hang") {
  ProfileBuilder job;
  for (const int rank : {0, 1}) {
    const std::uint32_t main = job.process(rank);
    job.spend(main, 300, collective("all_reduce", 49), blocked());
    job.spend(job.thread_beside(main, "gloo_tcp_loop"), 300, {native("recv")},
              running(false));
  }
  CHECK(job.diagnose().findings.empty());
}

TEST_CASE(
    "ranks that spin without native frames probably wait for their GPUs") {
  ProfileBuilder job;
  for (int rank = 0; rank < 4; ++rank) {
    const std::uint32_t main = job.process(rank);
    job.process_of(main).cuda = true;
    job.thread_beside(main, "pt_nccl_watchdg");
    job.spend(main, 300, {rank == 2 ? own("save", 35) : own("train", 50)},
              rank == 2 ? blocked() : running(false));
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"hang train.py:35"});
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains("probably the GPU at train.py:50"));
}

TEST_CASE("a straggler is named with the line that only it has") {
  ProfileBuilder job;
  train_ranks(job, 2, 5);
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"straggler train.py:33"});
  CHECK(
      first_text(diagnosis) ==
      "Rank 2 holds up ranks 0-1,3, at a cost of 50% of 5.0 s: they wait, "
      "mostly in all_reduce at train.py:49, for 60% of the time, against its "
      "10%. It spends 50% of the time in log (train.py:33), against 0% on the "
      "others. Spread that work over the ranks, or take it out of the step.");
}

TEST_CASE("ranks that wait alike, or nearly, have no straggler") {
  const auto [slow, extra] = GENERATE(table<int, int>({{-1, 5}, {2, 1}}));
  ProfileBuilder job;
  train_ranks(job, slow, extra);
  CHECK(job.diagnose().findings.empty());
}

TEST_CASE("a view of other ranks leaves a straggler out") {
  ProfileBuilder job;
  train_ranks(job, 2, 5);
  ViewOptions options;
  options.ranks = {0};
  CHECK(job.diagnose(options).findings.empty());
}

TEST_CASE("a GPU with more kernels is told from a slower one") {
  const bool has_more = GENERATE(true, false);
  ProfileBuilder job;
  for (int rank = 0; rank < 3; ++rank) {
    const std::uint32_t main = job.process(rank);
    for (Nanos step = 0; step < 10; ++step) {
      job.spend(main, 5, {own("forward", 20)})
          .spend(main, 5, {own("step", 24)});
      const Nanos compute = (rank == 0 ? 80 : 40) * kMillisecond;
      const Nanos kernels = rank == 0 && has_more ? 2 : 1;
      const Nanos start = (100 * step + 1) * kMillisecond;
      for (Nanos i = 0; i < kernels; ++i) {
        job.kernel(main, {own("forward", 20)}, start + i * compute / kernels,
                   compute / kernels);
      }
      job.kernel(main, collective("all_reduce", 49), start + compute,
                 100 * kMillisecond - compute, "ncclDevKernel_AllReduce");
    }
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"straggler train.py:20"});
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains(has_more ? "more work: 20 kernels against 10"
                                      : "take 2.00 times as long"));
}

}  // namespace gpuprof::analysis::testing
