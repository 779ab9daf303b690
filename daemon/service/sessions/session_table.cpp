#include "daemon/service/sessions/session_table.h"

#include "daemon/store/store.h"

namespace gpuprof::service {

SessionTable::Entry::Entry(SessionTable& table, std::string id, uid_t owner)
    : table_(table), id_(std::move(id)), owner_(owner) {
  const std::lock_guard lock(table_.mutex_);
  if (table_.closed_) {
    throw Error(ErrorCode::kUnavailable, "gpuprofd is shutting down",
                "pass --no-daemon");
  }
  table_.entries_.emplace(id_, this);
}

// The session's threads are joined after this, without the lock.
SessionTable::Entry::~Entry() {
  const std::lock_guard lock(table_.mutex_);
  table_.entries_.erase(id_);
}

void SessionTable::Entry::start(
    sampling::Options options, recording::Recorder::Output output,
    std::function<void(std::optional<Error>)> finished) {
  auto session = std::make_unique<Session>(
      std::move(options), std::move(output), std::move(finished));
  const std::lock_guard lock(table_.mutex_);
  session_ = std::move(session);
  if (stopped_) session_->stop();
}

void SessionTable::Entry::stop() {
  stopped_ = true;
  if (session_) session_->stop();
}

bool SessionTable::stop(uid_t user, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end() || !store::may_see(user, found->second->owner_)) {
    return false;
  }
  found->second->stop();
  return true;
}

void SessionTable::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const auto& [id, entry] : entries_) entry->stop();
}

}  // namespace gpuprof::service
