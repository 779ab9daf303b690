#include <google/protobuf/text_format.h>

#include <catch2/catch.hpp>
#include <numeric>
#include <random>

#include "lib/profile/chunks/pool_replay.h"
#include "tests/unit/capture/sample_capture.h"

namespace gpuprof {
namespace {

using profile::Work;

// A launch and its kernel, and a kernel whose launch was not seen.
v1::AgentBatch sample_batch() {
  v1::AgentBatch batch;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(
      R"(generation: 3 strings: ["step", "own.py", "_Z4gemmv", "cuLaunchKernel"]
         frames { kind: PYTHON name: 1 qualified_name: 1 file: 2 line: 9 }
         frames { kind: NATIVE address: 4096 }
         stack_parents: [0, 1] stack_frames: [1, 2]
         events {
           types { kind: KERNEL name: 3 device: 1 } types { kind: LAUNCH name: 4 }
           type: [2, 1, 1] stack: [5, 3, 0] tid: [5, 5, 0] start_delta: [1000, 1000, 5000]
           duration_ns: [100, 2000, 3000] id_delta: [8, 0, -1] amount: [0, 0, 0] dropped_gpu: 4
         }
         devices { ordinal: 1 uuid: "GPU-1" })",
      &batch));
  return batch;
}

analysis::ViewOptions on_gpu() {
  analysis::ViewOptions options;
  options.metric = analysis::Metric::kGpu;
  return options;
}

}  // namespace

TEST_CASE("an agent's events reach the report") {
  const profile::Profile profile = load_bytes(
      SampleCapture().add("a", 1, kSecond).add(sample_batch()).finish());
  const analysis::View view(profile, on_gpu());
  const auto rows = group(view, view.samples(), analysis::Grouping::kStack);
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].frame.name == "[launch not seen];gemm");
  CHECK(rows[1].frame.name == "step (own.py:9);gemm");
  CHECK(rows[1].self == 2000);
  CHECK(view.quality().host_events == 1);
  CHECK(profile.dropped.gpu == 4);
  REQUIRE(profile.gpus.size() == 1);
  CHECK(profile.gpus[0].uuid == "GPU-1");
  CHECK(profile.gpus[0].time.idle == 3000);
}

TEST_CASE("a pool's peak and end are those of a plain replay") {
  constexpr std::uint64_t kSites = 5;
  std::mt19937 random(5);
  for (int round = 0; round < 100; ++round) {
    profile::PoolReplay replay({}, profile::kEmptyStack, false);
    std::map<std::uint64_t, std::uint64_t> blocks;
    std::array<std::uint64_t, kSites> live{};
    std::array<std::uint64_t, kSites> at_peak{};
    const auto total = [](const auto& sizes) {
      return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0});
    };
    for (Nanos time = 0; time < 600 * kSecond; time += kSecond) {
      const std::uint64_t address = random() % 40;
      const auto [block, is_new] =
          blocks.try_emplace(address, 1 + random() % 1000);
      if (is_new) {
        replay.allocate(time, address, block->second, 0, 1 + address % kSites);
        live[address % kSites] += block->second;
      } else {
        replay.free(time, address, 0, profile::kEmptyStack, false);
        live[address % kSites] -= block->second;
        blocks.erase(block);
      }
      if (total(live) > total(at_peak)) at_peak = live;
    }
    const profile::MemoryPool pool = std::move(replay).finish();
    REQUIRE(pool.peak.allocated == total(at_peak));
    REQUIRE(pool.timeline.size() <= 256);
    REQUIRE(
        std::ranges::max(pool.timeline, {}, &profile::MemoryLevel::allocated)
            .allocated == total(at_peak));
    for (const profile::MemorySite& site : std::span(pool.sites).subspan(1)) {
      REQUIRE(site.live == live[site.stack - 1]);
      REQUIRE(site.at_peak == at_peak[site.stack - 1]);
    }
  }
}

TEST_CASE("a GPU's time divides as if each nanosecond were counted") {
  constexpr Nanos kLength = 200;
  std::mt19937 random(4);
  for (int round = 0; round < 300; ++round) {
    std::vector<profile::Interval> intervals;
    std::vector<std::array<bool, 3>> busy(2 * kLength);
    Nanos first = kLength;
    Nanos last = 0;
    for (auto left = 1 + random() % 12; left > 0; --left) {
      const auto start = static_cast<Nanos>(random() % kLength);
      const auto duration = static_cast<Nanos>(random() % 40);
      const std::size_t work = random() % 3;
      intervals.push_back(
          profile::Interval{start, duration, static_cast<Work>(work)});
      for (Nanos at = start; at < start + duration; ++at) busy[at][work] = true;
      first = std::min(first, start);
      last = std::max(last, start + duration);
    }
    const auto count = [&](auto predicate) {
      return std::ranges::count_if(busy, predicate);
    };
    const profile::GpuTime time = divide_time(intervals);
    REQUIRE(time.span == last - first);
    REQUIRE(time.span - time.idle ==
            count([](auto is) { return is[0] || is[1] || is[2]; }));
    REQUIRE(time.compute == count([](auto is) { return is[0]; }));
    REQUIRE(time.overlap == count([](auto is) { return is[0] && is[1]; }));
  }
}

}  // namespace gpuprof
