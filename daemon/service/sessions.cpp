#include "daemon/service/sessions.h"

#include "daemon/service/store.h"

namespace gpuprof::service {

Sessions::Member::Member(Sessions& table, std::string id, uid_t owner)
    : table_(table), id_(std::move(id)), owner_(owner) {
  const std::lock_guard lock(table_.mutex_);
  if (table_.closed_) {
    throw Error(ErrorCode::kUnavailable, "gpuprofd is shutting down",
                "pass --no-daemon");
  }
  table_.members_.emplace(id_, this);
}

// The session's threads are joined after this, without the lock.
Sessions::Member::~Member() {
  const std::lock_guard lock(table_.mutex_);
  table_.members_.erase(id_);
}

void Sessions::Member::start(
    sampler::Options options, sampler::Recorder::Output output,
    std::function<void(std::optional<Error>)> finished) {
  auto session = std::make_unique<sampler::Session>(
      std::move(options), std::move(output), std::move(finished));
  const std::lock_guard lock(table_.mutex_);
  session_ = std::move(session);
  if (stopped_) session_->stop();
}

void Sessions::Member::stop() {
  stopped_ = true;
  if (session_) session_->stop();
}

bool Sessions::stop(uid_t user, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = members_.find(id);
  if (found == members_.end() || !may_see(user, found->second->owner_)) {
    return false;
  }
  found->second->stop();
  return true;
}

void Sessions::stop_all_for_good() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const auto& [id, member] : members_) member->stop();
}

}  // namespace gpuprof::service
