#include <catch2/catch.hpp>
#include <random>

#include "agent/cupti/clock_map.h"
#include "agent/journal/launch_ring.h"

namespace gpuprof::agent {

TEST_CASE(
    "launches are found when ids wrap around and threads overtake each other") {
  constexpr std::uint32_t kFirst = 0xFFFF'FF00;
  constexpr std::uint32_t kCount = 400;
  LaunchRing ring(256);
  for (std::uint32_t i = 0; i < kCount; ++i) {
    ring.add({kFirst + 3 * (i ^ 1), i ^ 1, 7, 0});
  }

  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const std::uint32_t i = random() % kCount;
    const LaunchRing::Launch* launch = ring.find(kFirst + 3 * i);
    REQUIRE((launch != nullptr) == (i >= kCount - 256));
    if (launch != nullptr) REQUIRE(launch->stack == i);
    REQUIRE(ring.find(kFirst + 3 * i + 1) == nullptr);
  }
}

TEST_CASE(
    "a clock in any unit is converted between and just beyond its readings") {
  cupti::ClockMap map;
  CHECK_FALSE(map.convert(5));
  map.add(10 * kSecond, kSecond);
  map.add(13 * kSecond, 2 * kSecond);
  map.add(15 * kSecond, 3 * kSecond);
  CHECK(map.convert(11 * kSecond + kSecond / 2) == kSecond + kSecond / 2);
  CHECK(map.convert(14 * kSecond) == 2 * kSecond + kSecond / 2);
  CHECK(map.convert(16 * kSecond) == 3 * kSecond + kSecond / 2);
  CHECK_FALSE(map.convert(0));
  CHECK_FALSE(map.convert(1000 * kSecond));
}

TEST_CASE("a clock that is set back goes on from there") {
  cupti::ClockMap map;
  map.add(100 * kSecond, kSecond);
  map.add(50 * kSecond, 2 * kSecond);
  map.add(51 * kSecond, 3 * kSecond);
  CHECK(map.convert(50 * kSecond + 5) == 2 * kSecond + 5);
}

}  // namespace gpuprof::agent
