#include "cli/top/feed.h"

#include "lib/profile/chunks/profile_loader.h"

namespace gpuprof::top {

Feed::Feed(cli::Client& client, const v1::CaptureRequest& request, Nanos window)
    : client_(client), recent_(window), thread_(&Feed::read, this, request) {}

Feed::~Feed() { stop(); }

void Feed::read(const v1::CaptureRequest& request) {
  try {
    client_.capture(request, [this](const v1::CaptureEvent& event) {
      std::unique_lock lock(mutex_);
      if (event.has_data()) recent_.append(event.data());
      if (event.has_capture_id()) id_ = event.capture_id();
      lock.unlock();
      changed_.notify_all();
      // Before this event, stop() had no id to name.
      if (event.has_capture_id() && stopped_) {
        client_.stop_capture(event.capture_id());
      }
    });
  } catch (...) {
    failure_ = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

bool Feed::stop() {
  if (stopped_.exchange(true)) return false;
  std::unique_lock lock(mutex_);
  const std::string id = id_;
  lock.unlock();
  if (!id.empty() && !ended_) client_.stop_capture(id);
  return true;
}

bool Feed::wait_for_start() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return has_ended() || !id_.empty(); });
  return !id_.empty();
}

bool Feed::wait_for_update(Nanos time) {
  std::unique_lock lock(mutex_);
  const auto is_updated = [this] {
    return recent_.chunks_seen() > chunks_taken_;
  };
  changed_.wait_for(lock, std::chrono::nanoseconds(time - now()),
                    [this] { return has_ended(); });
  changed_.wait(lock, [&] { return has_ended() || is_updated(); });
  return is_updated();
}

bool Feed::has_update() {
  const std::lock_guard lock(mutex_);
  return recent_.chunks_seen() > chunks_taken_;
}

profile::Profile Feed::take(const profile::LoadOptions& options) {
  std::unique_lock lock(mutex_);
  chunks_taken_ = recent_.chunks_seen();
  const std::vector<v1::Chunk> window = recent_.window();
  const std::deque<profile::Notice> notices = recent_.notices();
  lock.unlock();
  profile::ProfileLoader loader(options);
  for (const v1::Chunk& chunk : window) loader.add(chunk);
  profile::Profile profile = std::move(loader).finish();
  profile.notices.insert(profile.notices.end(), notices.begin(), notices.end());
  return profile;
}

void Feed::finish() {
  stop();
  thread_.join();
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace gpuprof::top
