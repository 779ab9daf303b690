#include "daemon/usage/page_budget.h"

#include <catch2/catch.hpp>

namespace gpuprof::usage {

TEST_CASE("counting pages keeps within its share, at any size") {
  constexpr Nanos kAdvance = 50 * kMillisecond;
  constexpr Nanos kWindow = 600 * kSecond;
  const Nanos gibibytes = GENERATE(1, 4, 12, 100);
  const std::uint64_t bytes = gibibytes << 30;
  const Nanos cost = gibibytes * 10 * kMillisecond;

  PageBudget budget(0.01, kAdvance, 0);
  Nanos spent = 0;
  for (Nanos time = 0; time < kWindow; time += 200 * kMillisecond) {
    if (!budget.allows(bytes, time)) continue;
    budget.charge(bytes, cost, cost, time);
    spent += cost;
    REQUIRE(spent <= kAdvance + time / 100);
  }
  CHECK((gibibytes == 100 ? spent == 0 : spent > kWindow / 110));
}

}  // namespace gpuprof::usage
