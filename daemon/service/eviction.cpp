#include "daemon/service/eviction.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"

namespace gpuprof::service {
namespace {

// Each one costs memory and a row in a list, however small it is.
constexpr std::size_t kMostCapturesPerUser = 1000;

Eviction refuse(const std::string& whose, std::uint64_t quota) {
  return {{},
          Error(ErrorCode::kBusy,
                fmt::format("{} quota of {} for stored captures is used up",
                            whose, bytes_text(quota)),
                "record less, pass --no-daemon, or have the quota raised in "
                "gpuprofd's configuration")};
}

}  // namespace

Eviction plan_eviction(std::vector<Holding> holdings, uid_t user,
                       const Settings& settings) {
  std::map<uid_t, std::uint64_t> used;
  std::uint64_t total = 0;
  for (const Holding& holding : holdings) {
    used[holding.owner] += holding.bytes;
    total += holding.bytes;
  }
  std::size_t count = std::ranges::count(holdings, user, &Holding::owner);
  const std::uint64_t equal_share =
      settings.store_quota / std::max<std::size_t>(used.size(), 1);

  Eviction eviction;
  while (true) {
    const bool over_own = used[user] > settings.store_quota_per_user ||
                          count > kMostCapturesPerUser;
    if (!over_own && total <= settings.store_quota) return eviction;

    // A reader protects a capture only from its owner. Otherwise anyone could
    // keep more than a share by never finishing a fetch.
    const auto may_go = [&](const Holding& holding) {
      if (!holding.removable) return false;
      if (holding.owner == user) return !holding.being_read;
      return !over_own &&
             used[holding.owner] > std::max(equal_share, used[user]);
    };
    const auto urgency = [&](const Holding& holding) {
      return std::pair(used[holding.owner], !holding.being_read);
    };
    Holding* victim = nullptr;
    for (Holding& holding : holdings) {
      if (may_go(holding) &&
          (victim == nullptr || urgency(holding) > urgency(*victim))) {
        victim = &holding;
      }
    }
    if (victim == nullptr) {
      return over_own ? refuse(fmt::format("uid {}'s", user),
                               settings.store_quota_per_user)
                      : refuse("gpuprofd's", settings.store_quota);
    }
    victim->removable = false;
    used[victim->owner] -= victim->bytes;
    total -= victim->bytes;
    if (victim->owner == user) --count;
    eviction.ids.push_back(*victim->id);
  }
}

}  // namespace gpuprof::service
