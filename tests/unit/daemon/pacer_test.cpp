#include "daemon/sampling/loop/pacer.h"

#include <catch2/catch.hpp>
#include <set>

namespace gpuprof::sampling {

TEST_CASE(
    "ticks are jittered around the rate, and their weights add up to the "
    "time") {
  Pacer pacer(0, 100, {.pause = 0.02}, 1);
  v1::Losses losses;
  std::set<Nanos> weights;
  Nanos total = 0;
  Nanos time = 0;
  for (int i = 0; i < 10'000; ++i) {
    time = pacer.due();
    const Nanos weight = pacer.tick(time, 0, 0, losses).weight;
    total += weight;
    weights.insert(weight);
  }
  CHECK(total == time);
  CHECK(to_seconds(time) == Approx(100).epsilon(0.01));
  CHECK(weights.size() > 9'000);
  CHECK(losses.late_ticks() + losses.throttled_ticks() == 0);
}

TEST_CASE("the rate falls before pauses take more than their budget") {
  constexpr Nanos kPause = kMillisecond;
  Pacer pacer(0, 1000, {.pause = 0.02}, 2);
  v1::Losses losses;
  for (int pauses = 1; pauses <= 1000; ++pauses) {
    pacer.tick(pacer.due(), kPause, 0, losses);
    REQUIRE(pauses * kPause <= pacer.due() / 50);
  }
  CHECK(to_seconds(pacer.due()) == Approx(50).epsilon(0.01));
  CHECK(losses.throttled_ticks() == 999);
}

TEST_CASE("the rate falls before sampling takes more CPU than its budget") {
  constexpr Nanos kCost = 8 * kMillisecond;
  Pacer pacer(0, 100, {.pause = 0.02, .cpu = 0.25}, 5);
  v1::Losses losses;
  for (int ticks = 1; ticks <= 1000; ++ticks) {
    pacer.tick(pacer.due(), 10 * kMicrosecond, kCost, losses);
    REQUIRE(ticks * kCost <= pacer.due() / 4);
  }
  CHECK(to_seconds(pacer.due()) == Approx(32).epsilon(0.01));
  CHECK(losses.cpu_throttled_ticks() == 999);
  CHECK(losses.throttled_ticks() == 0);
}

TEST_CASE(
    "a sample does not stand for a time in which the profiler was suspended") {
  Pacer pacer(0, 100, {.pause = 0.02}, 3);
  v1::Losses losses;
  const Nanos due = pacer.due();
  const Tick tick = pacer.tick(due + 10 * kSecond, 0, 0, losses);
  CHECK(tick.weight == 10 * kMillisecond);
  CHECK(tick.weight + tick.unsampled == due + 10 * kSecond);
  CHECK(losses.late_ticks() == 1);
  CHECK(pacer.due() > due + 10 * kSecond);
}

TEST_CASE("nor for a time in which it paid off a long pause") {
  Pacer pacer(0, 100, {.pause = 0.02}, 4);
  v1::Losses losses;
  pacer.tick(pacer.due(), 16 * kMillisecond, 0, losses);
  const Tick tick = pacer.tick(pacer.due(), 0, 0, losses);
  CHECK(tick.weight == 10 * kMillisecond);
  CHECK(tick.unsampled > 750 * kMillisecond);
}

}  // namespace gpuprof::sampling
