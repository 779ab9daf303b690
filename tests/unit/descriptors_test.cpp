#include "lib/os/descriptors.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <catch2/catch.hpp>
#include <latch>
#include <thread>
#include <vector>

namespace gpuprof::os {
namespace {

TEST_CASE("connections that are refused together leave the reserve alone") {
  constexpr int kFloodThreads = 32;
  constexpr int kFloodRounds = 500;
  rlimit usual{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit low{.rlim_cur = 160, .rlim_max = usual.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &low) == 0);

  const std::array<Fd, 2> ends = socket_pair_for_connection();
  std::vector<Fd> kept;
  while (may_keep(ends[0].duplicate().get(), DescriptorUse::kConnection)) {
    kept.push_back(duplicate_for_connection(ends[0]));
  }
  const int ceiling = ends[0].duplicate().get();

  std::atomic<int> refusals = 0;
  std::atomic<int> running = kFloodThreads;
  std::latch started(kFloodThreads);
  const auto flood = [&](bool wants_pair) {
    for (int round = 0; round < kFloodRounds; ++round) {
      try {
        if (wants_pair) {
          socket_pair_for_connection();
        } else {
          duplicate_for_connection(ends[0]);
        }
      } catch (const OutOfDescriptors&) {
        ++refusals;
      }
      if (round == 0) started.arrive_and_wait();
    }
    --running;
  };
  int highest = ceiling;
  {
    std::array<std::jthread, kFloodThreads> threads;
    for (std::size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread(flood, i % 2 == 0);
    }
    started.wait();
    while (running > 0) highest = std::max(highest, ends[0].duplicate().get());
  }
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &usual) == 0);
  CHECK(refusals == kFloodThreads * kFloodRounds);
  // Two for the connections, and two for files that libc opens for a moment.
  CHECK(highest <= ceiling + 4);
}

}  // namespace
}  // namespace gpuprof::os
