// Findings about memory, beside healthy patterns that look like them.
#include <catch2/catch.hpp>

#include "lib/capture/markers.h"
#include "lib/capture/pools.h"
#include "lib/profile/chunks/pool_replay.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

// One process's pool of tensors and its pool "host". Times are in milliseconds,
// and a block's address is its number.
class PoolBuilder {
 public:
  explicit PoolBuilder(std::string_view name = capture::kCudaPool)
      : thread_(job_.process()),
        replay_({.name = std::string(name)},
                job_.stack({marker(capture::kUnattributed)}), false),
        host_({.name = std::string(capture::kHostPool), .is_sampled = true},
              job_.stack({marker(capture::kUnattributed)}), false) {
    job_.spend(thread_, 400, {own("train", 1)});
  }

  void allocate(Nanos time, std::uint64_t block, std::uint64_t size,
                const Stack& stack) {
    replay_.set_in_backward(time * kMillisecond, false);
    replay_.allocate(time * kMillisecond, block, size, thread_,
                     job_.stack(stack));
  }
  void allocate(Nanos time, std::uint64_t block, std::uint64_t size, int line) {
    allocate(time, block, size, {own("train", line)});
  }
  void free(Nanos time, std::uint64_t block, bool by_collector = false) {
    replay_.free(time * kMillisecond, block, 0, kEmptyStack, by_collector);
  }
  void backward(Nanos time) {
    replay_.set_in_backward(time * kMillisecond, true);
  }
  void fail(Nanos time, std::uint64_t request, std::uint64_t allocated,
            std::uint64_t reserved) {
    replay_.set_totals(time * kMillisecond, allocated, reserved);
    replay_.fail(time * kMillisecond, request, at(14));
  }

  // Returns the block's address.
  std::uint64_t sample(Nanos time, std::uint64_t size, const Stack& stack) {
    host_.allocate(time * kMillisecond, ++samples_, size, thread_,
                   job_.stack(stack));
    return samples_;
  }
  void keep_node(Nanos time, std::uint64_t size, int line) {
    host_.mark_graph_node(sample(time, size, {own("train", line)}));
  }
  void set_resident(Nanos time, std::uint64_t bytes) {
    host_.set_process_size({time * kMillisecond, 1000 * kMiB, bytes});
  }

  StackId at(int line) { return job_.stack({own("train", line)}); }
  StackId stack(const Stack& frames) { return job_.stack(frames); }
  PoolReplay& replay() { return replay_; }
  PoolReplay& host() { return host_; }
  Process& process() { return job_.process_of(thread_); }
  Profile& profile() { return job_.profile(); }

  Diagnosis diagnose() {
    profile().pools.push_back(std::move(replay_).finish());
    if (samples_ > 0) profile().pools.push_back(std::move(host_).finish());
    return job_.diagnose();
  }

 private:
  ProfileBuilder job_;
  std::uint32_t thread_;
  PoolReplay replay_;
  PoolReplay host_;
  std::uint64_t samples_ = 0;
};

Stack in_layer(int line, const std::string& function) {
  return {own("train", line), torch("nn/modules/module.py", "_call_impl"),
          torch("nn/functional.py", function)};
}

Places leak_if(bool leaks, int line) {
  return leaks ? Places{"leak train.py:" + std::to_string(line)} : Places{};
}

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

TEST_CASE("start-up does not hide a leak") {
  PoolBuilder pool;
  pool.allocate(10, 1, 8 * kMiB, 7);  // A workspace, and then a long compile.
  for (int step = 1; step <= 20; ++step) {
    const Nanos time = 20'000 + 100 * step;
    pool.free(time, 2);
    pool.allocate(time, 2, 50 * kMiB, 7);
    pool.allocate(time, 100 + step, kMiB, 7);
  }
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) == Places{"leak train.py:7"});
  CHECK(diagnosis.findings.at(0).bytes == 20 * kMiB);
}

TEST_CASE("a loop that fills the device in bursts is a leak") {
  PoolBuilder pool;
  for (int block = 0; block < 100; ++block) {
    const Nanos time = 2 * block + (block < 90 ? 0 : 700);
    pool.allocate(time, block, kMiB, 7);
    pool.backward(time + 1);
  }
  pool.fail(900, kMiB, 100 * kMiB, 100 * kMiB);
  const Diagnosis diagnosis = pool.diagnose();
  REQUIRE(diagnosis.findings.size() == 2);
  CHECK(std::get<Leak>(diagnosis.findings[1].details).blocks == 100);
}

TEST_CASE("a leak in a backward pass is at the line of that pass") {
  PoolBuilder pool;
  for (int step = 0; step < 100; ++step) {
    pool.allocate(Nanos{100} * step, step, kMiB,
                  {own("train", 9),
                   marker(capture::kBackwardOf),
                   own("forward", 20 + step % 50),
                   {.kind = Frame::Kind::kOperator,
                    .name = "autograd::engine::evaluate_function: Node"}});
  }
  CHECK(places(pool.diagnose()) == Places{"leak train.py:9"});
}

TEST_CASE("what is cleared, or fills late, or fills ever slower is no leak") {
  enum class Pattern { kEpochs, kLateQueue, kSaturates };
  const Pattern pattern =
      GENERATE(Pattern::kEpochs, Pattern::kLateQueue, Pattern::kSaturates);
  PoolBuilder pool;
  for (int step = 0; step < 100; ++step) {
    const Nanos time = 100 * step;
    if (pattern == Pattern::kEpochs && step == 60) {
      for (int old = 0; old < step; ++old) pool.free(time, old);
    }
    if (pattern == Pattern::kLateQueue && step >= 88) {
      pool.free(time, step - 88);
    }
    pool.allocate(time, step,
                  pattern == Pattern::kSaturates ? kMiB * (140 - step) : kMiB,
                  7);
  }
  CHECK(pool.diagnose().findings.empty());
}

TEST_CASE(
    "a block that is made ever larger leaks, unless it is a model's cache") {
  const bool in_module = GENERATE(false, true);
  PoolBuilder pool;
  for (int step = 1; step <= 40; ++step) {
    // Each copy takes longer than the last.
    const Nanos time = 3 * step * step;
    pool.allocate(time, step, step * kMiB,
                  in_module ? in_layer(7, "cat") : Stack{own("train", 7)});
    if (step > 1) pool.free(time, step - 1);
  }
  CHECK(places(pool.diagnose()) == leak_if(!in_module, 7));
}

TEST_CASE("a graph needs kept nodes, and tensors that it saved") {
  const bool keeps_nodes = GENERATE(true, false);
  const bool trains = GENERATE(true, false);
  const int results = GENERATE(1, 2);
  PoolBuilder pool(capture::kCpuPool);
  for (int step = 1; step <= 40; ++step) {
    const Nanos time = 100 * step;
    for (int i = 0; i < results; ++i) {
      pool.allocate(time, 2 * step + i, kMiB,
                    in_layer(7, i == 0 ? "relu" : "linear"));
    }
    if (trains) pool.backward(time);
    if (!keeps_nodes && step < 40) continue;
    pool.keep_node(time, kMiB / 8, 7);
    pool.keep_node(time, kMiB / 8, 9);
    pool.set_resident(time, 3 * kMiB * step);
  }
  const Diagnosis diagnosis = pool.diagnose();
  const bool is_graph = keeps_nodes && (!trains || results == 2);
  CHECK(places(diagnosis) == leak_if(true, is_graph ? 9 : 7));
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains(is_graph ? "autograd graph" : "list or dict"));
}

TEST_CASE("the nodes of many lines add up to a leak of host memory") {
  PoolBuilder pool;
  for (int step = 1; step <= 40; ++step) {
    for (int line = 3; line <= 12; ++line) {
      pool.keep_node(100 * step, 16 << 10, line);
    }
    pool.set_resident(100 * step, step * (160 << 10));
  }
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) == Places{"leak train.py:12"});
  CHECK(first_details<Leak>(diagnosis).form == Leak::Form::kGraph);
}

TEST_CASE("host memory leaks only if it is much, and the process grows") {
  enum class Pattern { kLeak, kFewKiB, kQueue, kQueueBesideLeak, kImport };
  const Pattern pattern =
      GENERATE(Pattern::kLeak, Pattern::kFewKiB, Pattern::kQueue,
               Pattern::kQueueBesideLeak, Pattern::kImport);
  PoolBuilder pool(capture::kCpuPool);
  Stack stack = {own("train", 7)};
  if (pattern == Pattern::kImport) {
    stack.push_back(python("<frozen importlib._bootstrap>", "_find_and_load"));
  }
  for (int step = 1; step <= 40; ++step) {
    const Nanos time = 100 * step;
    pool.sample(time, pattern == Pattern::kFewKiB ? 4096 : kMiB, stack);
    if (pattern == Pattern::kQueueBesideLeak) {
      pool.allocate(time, step, kMiB, 9);
    }
    pool.set_resident(time, (pattern == Pattern::kQueue ? 1 : step) * kMiB);
  }
  const Diagnosis diagnosis = pool.diagnose();
  const bool is_beside = pattern == Pattern::kQueueBesideLeak;
  CHECK(places(diagnosis) ==
        leak_if(pattern == Pattern::kLeak || is_beside, is_beside ? 9 : 7));
  CHECK(diagnosis.withheld.size() ==
        (pattern == Pattern::kQueue || is_beside ? 1U : 0U));
}

TEST_CASE("a heap that drifts proves no small leak, but having seen all does") {
  const bool from_start = GENERATE(false, true);
  const int steps_a_jump = GENERATE(4, 18);
  PoolBuilder pool;
  pool.set_resident(0, (from_start ? 10 : 400) * kMiB);
  for (int step = 1; step <= 40; ++step) {
    pool.sample(100 * step, kMiB / 10, {own("train", 7)});
    pool.set_resident(100 * step, (400 + 8 * (step / steps_a_jump)) * kMiB);
  }
  CHECK(places(pool.diagnose()) == leak_if(from_start, 7));
}

TEST_CASE("host memory does not repeat a leak of tensors") {
  PoolBuilder pool(capture::kCpuPool);
  for (int step = 1; step <= 4000; ++step) {
    pool.allocate(step, step, 64, 7);
    pool.sample(step, 1024, {own("train", 7)});
    pool.set_resident(step, step * 1088);
  }
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) == Places{"leak train.py:7"});
  CHECK(first_details<Leak>(diagnosis).pool->name == capture::kCpuPool);
}

TEST_CASE("a program that frees its data as it ends has still leaked") {
  PoolBuilder pool;
  for (int step = 1; step <= 40; ++step) {
    pool.sample(100 * step, kMiB, {own("train", 7)});
    pool.set_resident(100 * step, step * kMiB);
  }
  for (int block = 1; block <= 40; ++block) {
    pool.host().free(4010 * kMillisecond, block, 0, kEmptyStack, false);
  }
  pool.sample(4020, 4096, {own("train", 20)});
  CHECK(places(pool.diagnose()) == Places{"leak train.py:7"});
}

TEST_CASE("a peak matters near the limit, or if one temporary makes most") {
  const std::uint64_t weights = GENERATE(100, 1000) * kMiB;
  const int blocks = GENERATE(1, 10);
  const std::uint64_t limit = GENERATE(1400, 8000) * kMiB;
  PoolBuilder pool;
  Gpu& gpu = pool.profile().gpus.emplace_back();
  gpu.ordinal = 0;
  gpu.use.total_memory = limit;
  pool.allocate(10, 100, weights, 2);
  for (int i = 0; i < blocks; ++i) {
    pool.allocate(500, i, 300 * kMiB / blocks, 12);
  }
  for (int i = 0; i < blocks; ++i) pool.free(600, i);
  const Diagnosis diagnosis = pool.diagnose();
  if (weights == 100 * kMiB ? blocks == 1 : limit == 1400 * kMiB) {
    CHECK(places(diagnosis) == Places{"peak train.py:12"});
    CHECK(diagnosis.findings.at(0).bytes == 300 * kMiB);
  } else {
    CHECK(diagnosis.findings.empty());
  }
}

TEST_CASE(
    "fragmentation is the cause only if the free memory would have lasted") {
  const std::uint64_t gaps = GENERATE(1, 20, 500) * kMiB;
  PoolBuilder pool;
  pool.allocate(10, 1, 1000 * kMiB, 2);
  pool.fail(1000, 2 * kMiB, 1000 * kMiB, 1000 * kMiB + gaps);
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) == Places{"oom train.py:14"});
  CHECK((first_text(diagnosis).find("Fragmentation is the cause") !=
         std::string::npos) == (gaps == 500 * kMiB));
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains(
                 "The largest holders: 1000.0 MiB from train (train.py:2)."));
}

TEST_CASE(
    "gaps would have lasted a forward pass only if as much fitted before") {
  const bool fitted_before = GENERATE(true, false);
  PoolBuilder pool;
  if (fitted_before) {
    pool.allocate(10, 1, 900 * kMiB, in_layer(7, "linear"));
    pool.free(20, 1);
  }
  pool.allocate(30, 2, 800 * kMiB, in_layer(7, "linear"));
  pool.replay().set_totals(30 * kMillisecond, 800 * kMiB, 1000 * kMiB);
  pool.replay().fail(kSecond, 8 * kMiB, pool.stack(in_layer(7, "relu")));
  CHECK_THAT(first_text(pool.diagnose()),
             Catch::EndsWith(fitted_before ? "expandable_segments:True."
                                           : "may not have lasted."));
}

TEST_CASE("a failure is blamed on a leak, but not on one pass or on weights") {
  enum class Pattern { kQuickLeak, kSlowPass, kWeights };
  const Pattern pattern =
      GENERATE(Pattern::kQuickLeak, Pattern::kSlowPass, Pattern::kWeights);
  const bool leaks = pattern == Pattern::kQuickLeak;
  const Nanos pace = leaks ? 5 : 100;
  PoolBuilder pool;
  for (int i = 1; i <= 40; ++i) {
    pool.allocate(
        pace * i, i, 20 * kMiB,
        pattern == Pattern::kWeights
            ? Stack{own("train", 7), torch("nn/modules/module.py", "_apply")}
            : in_layer(7, "linear"));
    if (leaks) pool.backward(pace * i);
  }
  pool.fail(pace * 41, 20 * kMiB, 800 * kMiB, (leaks ? 1000 : 810) * kMiB);
  const Diagnosis diagnosis = pool.diagnose();
  CHECK(places(diagnosis) == (leaks
                                  ? Places{"oom train.py:7", "leak train.py:7"}
                                  : Places{"oom train.py:14"}));
  CHECK_THAT(first_text(diagnosis), !Catch::Contains("is the cause"));
  CHECK((first_text(diagnosis).find("because of a leak") !=
         std::string::npos) == leaks);
}

}  // namespace gpuprof::analysis::testing
