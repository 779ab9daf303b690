#include <catch2/catch.hpp>
#include <random>

#include "lib/analysis/collectives/matching.h"
#include "lib/capture/rank_runs.h"
#include "lib/frameworks/gpu_names.h"
#include "lib/frameworks/source/loops.h"

namespace gpuprof::analysis {
namespace {

// Two ranks of one group. With two hosts, the second's clock is a second ahead.
class TwoRanks {
 public:
  explicit TwoRanks(std::size_t hosts, bool is_trace = false) {
    for (std::size_t host = 0; host < hosts; ++host) {
      profile_.captures.push_back(
          {.start_realtime = is_trace ? 0 : static_cast<Nanos>(host) * kSecond,
           .is_trace = is_trace});
    }
    for (const int rank : {0, 1}) {
      Process& process = profile_.processes.emplace_back();
      process.rank = rank;
      process.capture = rank % hosts;
      profile_.threads.push_back({profile_.threads.size(), 0, 0, ""});
    }
  }

  void add(std::uint32_t rank, std::uint32_t sequence, Nanos start_ms,
           Nanos end_ms, Operation operation = Operation::kAllReduce) {
    Distributed& all = profile_.distributed;
    all.collectives.push_back({start_ms * kMillisecond,
                               (end_ms - start_ms) * kMillisecond,
                               Collective::Timing::kOfWork, 0, sequence,
                               static_cast<std::uint32_t>(all.cells.size())});
    all.cells.push_back(
        {rank, kEmptyStack, operation, all.intern("0", {0, 1})});
  }

  // In milliseconds, and -1 where nothing matched.
  std::vector<Nanos> waits() const {
    const Matching matching(profile_);
    std::vector<Nanos> all(profile_.distributed.collectives.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = matching.waiting(i).value_or(-kMillisecond) / kMillisecond;
    }
    return all;
  }

  Profile& profile() { return profile_; }

 private:
  Profile profile_;
};

using Waits = std::vector<Nanos>;

TEST_CASE("Matching on one host goes by the starts") {
  TwoRanks job(1);
  job.add(0, 6, 0, 5);  // Rank 1's came before the window.
  job.add(0, 7, 10, 50);
  job.add(1, 7, 40, 90);
  CHECK(job.waits() == (Waits{-1, 30, 0}));
  const Matching matching(job.profile());
  REQUIRE(matching.groups().size() == 1);
  CHECK(matching.groups()[0].members[1].came_last == 1);
  CHECK(matching.groups()[0].members[1].awaited == 30 * kMillisecond);
}

TEST_CASE("Matching on two hosts trusts no clock") {
  TwoRanks job(2);
  job.add(0, 7, 40, 50);
  job.add(1, 7, 10, 50);
  job.add(0, 8, 60, 61, Operation::kBroadcast);
  job.add(1, 8, 55, 70, Operation::kBroadcast);
  CHECK(job.waits() == (Waits{0, 30, -1, -1}));
}

TEST_CASE("Matching leaves out what cannot be one collective") {
  TwoRanks job(1);
  job.add(0, 1, 0, 10);
  job.add(1, 1, 20, 30);
  job.add(0, 2, 40, 50);
  job.add(1, 2, 40, 50, Operation::kAllGather);
  job.add(0, 0, 60, 70);
  job.add(1, 0, 60, 70);
  CHECK(job.waits() == Waits(6, -1));
}

TEST_CASE("Matching keeps jobs apart") {
  TwoRanks job(1);
  job.profile().processes[1].job = "another";
  job.add(0, 1, 0, 10);
  job.add(1, 1, 5, 10);
  CHECK(job.waits() == Waits(2, -1));
}

TEST_CASE("Matching takes traces in order only where their times agree") {
  TwoRanks job(2, /*is_trace=*/true);
  job.add(0, 0, 0, 10);
  job.add(0, 0, 100, 110);
  job.add(1, 0, 6, 10);
  job.add(1, 0, 200, 210);
  CHECK(job.waits() == (Waits{6, -1, 0, -1}));
}

TEST_CASE("Rank runs hold any group") {
  std::mt19937 random(15);
  for (int round = 0; round < 200; ++round) {
    std::vector<int> ranks(random() % 20);
    for (int& rank : ranks) rank = static_cast<int>(random() % 6);
    CHECK(capture::from_rank_runs(capture::to_rank_runs(ranks)) == ranks);
  }
  CHECK(capture::to_rank_runs(std::vector{3, 11, 19}) ==
        (std::vector{3, 8, 3}));
  CHECK(capture::from_rank_runs(std::vector{0, 0, INT32_MAX}).empty());
  CHECK(capture::from_rank_runs(std::vector{1, -1, 3}).empty());
}

TEST_CASE("Communication kernels are known beyond nccl") {
  using frameworks::work_of;
  for (const char* name :
       {"void one_shot_all_reduce_kernel<float, 16, 8>()",
        "c10d::symmetric_memory::barrier_kernel(unsigned int**)",
        "void vllm::cross_device_reduce_2stage<__half, 8>()",
        "void deep_ep::internode_ll::dispatch<true, 7168>()",
        "void dpsk::ep::intranode::combine<8>()"}) {
    CAPTURE(name);
    CHECK(work_of(name) == Work::kCommunication);
  }
  for (const char* name :
       {"void deep_ep::layout::get_dispatch_layout<256>()",
        "void flash::combine<float>()", "at::native::reduce_kernel<512>"}) {
    CAPTURE(name);
    CHECK(work_of(name) == Work::kCompute);
  }
}

TEST_CASE("Loops end where their indentation does") {
  const std::vector<std::string_view> lines = {
      "",        "for batch in load(", "    path,", "):", "    step()", "",
      "# Note.", "    log()",          "done()"};
  const frameworks::LineReader read = [&](int line) {
    return line > 0 && line < std::ssize(lines) ? std::optional(lines[line])
                                                : std::nullopt;
  };
  CHECK(frameworks::enclosing_loops(read, 7).headers.at(0).line == 1);
  CHECK(frameworks::end_of_block(read, 1) == 7);
  CHECK(frameworks::enclosing_loops(read, 8).headers.empty());
}

}  // namespace
}  // namespace gpuprof::analysis
