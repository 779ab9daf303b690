#include "daemon/store/eviction.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"

namespace gpuprof::store {
namespace {

// Each capture costs memory and a row in a list, however small it is.
constexpr std::size_t kMaxCapturesPerUser = 1000;

Eviction refuse(const std::string& whose, std::uint64_t quota) {
  return {{},
          Error(ErrorCode::kBusy,
                fmt::format("{} quota of {} for stored captures is used up",
                            whose, bytes_text(quota)),
                "record less, pass --no-daemon, or have the quota raised in "
                "gpuprofd's configuration")};
}

}  // namespace

Eviction plan_eviction(std::vector<Usage> usages, uid_t user,
                       const Limits& limits) {
  std::map<uid_t, std::uint64_t> used;
  std::uint64_t total = 0;
  for (const Usage& usage : usages) {
    used[usage.owner] += usage.bytes;
    total += usage.bytes;
  }
  std::size_t count = std::ranges::count(usages, user, &Usage::owner);
  const std::uint64_t equal_share =
      limits.quota / std::max<std::size_t>(used.size(), 1);

  Eviction eviction;
  while (true) {
    const bool over_own =
        used[user] > limits.quota_per_user || count > kMaxCapturesPerUser;
    if (!over_own && total <= limits.quota) return eviction;

    // A reader protects a capture only from its owner. Otherwise anyone could
    // keep more than a share by never finishing a fetch.
    const auto may_go = [&](const Usage& usage) {
      if (!usage.removable) return false;
      if (usage.owner == user) return !usage.being_read;
      return !over_own && used[usage.owner] > std::max(equal_share, used[user]);
    };
    const auto urgency = [&](const Usage& usage) {
      return std::pair(used[usage.owner], !usage.being_read);
    };
    Usage* victim = nullptr;
    for (Usage& usage : usages) {
      if (may_go(usage) &&
          (victim == nullptr || urgency(usage) > urgency(*victim))) {
        victim = &usage;
      }
    }
    if (victim == nullptr) {
      return over_own
                 ? refuse(fmt::format("uid {}'s", user), limits.quota_per_user)
                 : refuse("gpuprofd's", limits.quota);
    }
    victim->removable = false;
    used[victim->owner] -= victim->bytes;
    total -= victim->bytes;
    if (victim->owner == user) --count;
    eviction.ids.push_back(*victim->id);
  }
}

}  // namespace gpuprof::store
