// Findings about memory, beside healthy patterns that look like them.
#include <catch2/catch.hpp>

#include "lib/capture/markers.h"
#include "lib/capture/pools.h"
#include "lib/profile/chunks/pool_replay.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

// One process's CUDA pool. A block's address is its number.
class PoolBuilder {
 public:
  PoolBuilder()
      : thread_(job_.process()),
        replay_({.name = std::string(capture::kCudaPool)},
                job_.stack({marker(capture::kUnattributed)}), false) {
    job_.spend(thread_, 400, {own("train", 1)});
  }

  void allocate(Nanos milliseconds, std::uint64_t block, std::uint64_t size,
                int line) {
    replay_.allocate(milliseconds * kMillisecond, block, size, thread_,
                     at(line));
  }
  void free(Nanos milliseconds, std::uint64_t block,
            bool by_collector = false) {
    replay_.free(milliseconds * kMillisecond, block, 0, kEmptyStack,
                 by_collector);
  }
  StackId at(int line) { return job_.stack({own("train", line)}); }
  PoolReplay& replay() { return replay_; }
  Process& process() { return job_.process_of(thread_); }

  Diagnosis diagnose() {
    job_.profile().pools.push_back(std::move(replay_).finish());
    return job_.diagnose();
  }

 private:
  ProfileBuilder job_;
  std::uint32_t thread_;
  PoolReplay replay_;
};

}  // namespace

TEST_CASE("a leak is told from a warm-up and from a cache that evicts") {
  enum class Pattern { kLeak, kWarmUp, kCache };
  const Pattern pattern =
      GENERATE(Pattern::kLeak, Pattern::kWarmUp, Pattern::kCache);
  PoolBuilder pool;
  for (int step = 1; step <= 40; ++step) {
    pool.allocate(100 * step, 1000, 1024, 5);
    pool.free(100 * step, 1000);
    if (pattern == Pattern::kCache && step > 15) {
      pool.free(100 * step, step - 15);
    }
    if (pattern != Pattern::kWarmUp || step <= 10) {
      pool.allocate(100 * step, step, kMiB / 4, 7);
    }
  }
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) ==
        (pattern == Pattern::kLeak ? Places{"leak train.py:7"} : Places{}));
  if (pattern != Pattern::kLeak) return;
  CHECK(diagnosis.findings.at(0).bytes == 10 * kMiB);
  CHECK_THAT(first_text(diagnosis),
             Catch::StartsWith("train (train.py:7) keeps adding to GPU 0's "
                               "memory: 10.0 MiB in 40 blocks over 3.9 s"));
}

TEST_CASE("a dropped event may have been a free, so a leak is withheld") {
  PoolBuilder pool;
  pool.process().dropped.host = 3;
  for (int step = 1; step <= 40; ++step) {
    pool.allocate(100 * step, step, kMiB / 4, 7);
  }
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(diagnosis.findings.empty());
  REQUIRE(diagnosis.withheld.size() == 1);
  CHECK(diagnosis.withheld[0].reason == Withheld::Reason::kDroppedMemoryEvents);
}

TEST_CASE("blocks that only the collector frees are in a cycle") {
  const bool by_collector = GENERATE(true, false);
  PoolBuilder pool;
  for (int step = 1; step <= 8; ++step) {
    pool.allocate(100 * step, step, kMiB, 9);
    pool.free(100 * step + 50, step, by_collector);
  }
  CHECK(places(pool.diagnose()) ==
        (by_collector ? Places{"cycle train.py:9"} : Places{}));
}

TEST_CASE("a peak is blamed on what comes and goes, not on the weights") {
  PoolBuilder pool;
  pool.allocate(10, 1, 100 * kMiB, 2);
  pool.allocate(500, 2, 30 * kMiB, 12);
  pool.free(600, 2);
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) == Places{"peak train.py:12"});
  CHECK(diagnosis.findings.at(0).bytes == 30 * kMiB);
}

TEST_CASE(
    "fragmentation is the cause only if the free memory would have lasted") {
  const std::uint64_t reserved = GENERATE(110, 200) * kMiB;
  PoolBuilder pool;
  pool.allocate(10, 1, 100 * kMiB, 2);
  pool.replay().set_totals(10 * kMillisecond, 100 * kMiB, reserved);
  pool.replay().fail(kSecond, 50 * kMiB, pool.at(14));
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) == Places{"oom train.py:14", "peak train.py:2"});
  CHECK(first_details<FailedAllocation>(diagnosis)
            .reserve.value()
            .is_fragmented == (reserved == 200 * kMiB));
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains(
                 "The largest holders: 100.0 MiB from train (train.py:2)."));
}

}  // namespace gpuprof::analysis::testing
