#include "daemon/store/store.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>

namespace gpuprof::store {
namespace {

// Charged to each capture for its meta file, its last block on the disk and a
// closing chunk.
constexpr std::uint64_t kOverhead = 8 << 10;

// The wall clock can be set, which a sleeper does not notice.
constexpr Nanos kLongestSleep = 3600 * kSecond;

}  // namespace

Error no_such_capture() {
  return {ErrorCode::kNotFound, "you have no capture with that id",
          "`gpuprof captures list` shows yours; old ones expire, or make room "
          "for new ones"};
}

Store::Store(const std::string& state_directory) : directory_(state_directory) {
  for (StoreDirectory::Found& found : directory_.scan()) {
    Entry& entry = *entries_.emplace_back(std::make_shared<Entry>());
    entry.record = std::move(found.record);
    entry.ended = found.last_written;
    if (auto incident = directory_.read_incident(entry.record.id())) {
      incident->set_is_open(false);  // Nothing follows it any more.
      entry.incident = std::make_shared<v1::Incident>(std::move(*incident));
    }
  }
  entries_.sort([](const auto& left, const auto& right) {
    return left->record.created_ns() < right->record.created_ns();
  });
}

Store::~Store() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  expiry_changed_.notify_one();
}

void Store::configure(const Limits& limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
  if (!expiry_.joinable()) {
    expiry_ = std::jthread(&Store::expire_until_closed, this);
  }
  expiry_changed_.notify_one();
}

v1::ListCapturesResponse Store::list(uid_t user) {
  v1::ListCapturesResponse response;
  const std::lock_guard lock(mutex_);
  for (const auto& entry : entries_) {
    if (may_see(user, entry->record.uid())) {
      *response.add_captures() = entry->record;
    }
  }
  return response;
}

bool Store::has(uid_t user, const std::string& id) {
  const std::lock_guard lock(mutex_);
  return find(user, id) != nullptr;
}

void Store::remove(uid_t user, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto entry = find(user, id);
  if (!entry) throw no_such_capture();
  drop(entry, "was deleted");
}

std::shared_ptr<Store::Entry> Store::find(uid_t user,
                                          const std::string& id) const {
  const auto found = std::ranges::find_if(entries_, [&](const auto& entry) {
    return may_see(user, entry->record.uid()) && entry->record.id() == id;
  });
  return found == entries_.end() ? nullptr : *found;
}

Eviction Store::plan_room_for(const Entry& entry) const {
  std::vector<Usage> usages;
  usages.reserve(entries_.size());
  for (const auto& other : entries_) {
    // Keep a capture that hit the quota while this one ran. Otherwise, of two
    // that fill it together, the second would remove the first at once.
    const bool ran_out_beside = other->hit_quota &&
                                other->ended >= entry.record.created_ns() &&
                                other->record.uid() == entry.record.uid();
    usages.push_back(
        {.id = &other->record.id(),
         .owner = other->record.uid(),
         .bytes = kOverhead + other->record.bytes() + other->writing,
         .removable = !other->is_running() && !ran_out_beside,
         .being_read = other->readers > 0});
  }
  return plan_eviction(std::move(usages), entry.record.uid(), limits_);
}

void Store::drop(const std::shared_ptr<Entry>& entry, std::string_view why) {
  const std::string& id = entry->record.id();
  entry->removal.emplace(ErrorCode::kNotFound,
                         fmt::format("capture {} {}", id, why));
  directory_.remove(id, entry->readers > 0 || entry->is_running());
  spdlog::info("capture {} of uid {} {}", id, entry->record.uid(), why);
  entries_.remove(entry);
  changed_.notify_all();
}

// Returns the time until the next one expires.
Nanos Store::drop_expired() {
  const Nanos time = now(CLOCK_REALTIME);
  Nanos next = kLongestSleep;
  for (auto rest = entries_.begin(); rest != entries_.end();) {
    const std::shared_ptr<Entry> entry = *rest++;
    if (entry->is_running()) continue;
    const Nanos left =
        limits_.max_age - std::max<Nanos>(time - entry->ended, 0);
    if (left <= 0) {
      drop(entry, "has expired");
    } else {
      next = std::min(next, left);
    }
  }
  return next;
}

void Store::expire_until_closed() {
  ::pthread_setname_np(::pthread_self(), "expiry");
  std::unique_lock lock(mutex_);
  while (!closed_) {
    expiry_changed_.wait_for(lock, std::chrono::nanoseconds(drop_expired()));
  }
}

}  // namespace gpuprof::store
