#include "daemon/service/sessions/concurrency_limit.h"

#include <fmt/core.h>

#include "lib/base/error.h"

namespace gpuprof::service {

ConcurrencyLimit::Permit ConcurrencyLimit::take(uid_t owner, std::size_t most,
                                                std::size_t most_per_user) {
  const std::lock_guard lock(mutex_);
  if (owners_.count(owner) >= most_per_user) {
    throw Error(ErrorCode::kBusy,
                fmt::format("uid {} is at its limit of {} {} at once", owner,
                            most_per_user, what_),
                "wait for one to end, or stop one: see `gpuprof captures "
                "list`. One capture can take several pids");
  }
  if (owners_.size() >= most) {
    throw Error(
        ErrorCode::kBusy,
        fmt::format("gpuprofd is at its limit of {} {} at once", most, what_),
        "try again later, or have the limit raised in its configuration");
  }
  owners_.insert(owner);
  return {this, Release{owner}};
}

void ConcurrencyLimit::Release::operator()(ConcurrencyLimit* limit) const {
  std::unique_lock lock(limit->mutex_);
  limit->owners_.erase(limit->owners_.find(owner));
  const bool idle = limit->owners_.empty();
  lock.unlock();
  if (idle && limit->on_idle_) limit->on_idle_();
}

}  // namespace gpuprof::service
