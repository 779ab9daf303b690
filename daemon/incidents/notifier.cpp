#include "daemon/incidents/notifier.h"

#include <spdlog/spdlog.h>

#include "daemon/incidents/worker/incident_worker.h"
#include "lib/base/text.h"
#include "lib/report/incidents/incident.h"

namespace gpuprof::incidents {

void Notifier::notify(const v1::Incident& incident, std::string command,
                      std::string user) {
  constexpr std::size_t kMaxWaiting = 64;
  const std::lock_guard lock(mutex_);
  if (queue_.size() == kMaxWaiting) {
    spdlog::warn("on_incident is too far behind to be told of {}",
                 incident.id());
    return;
  }
  queue_.push_back(
      {incident.id(),
       report::incident_json(incident).dump(
           -1, ' ', true, nlohmann::json::error_handler_t::replace) +
           "\n",
       std::move(command), std::move(user)});
  added_.notify_one();
}

void Notifier::run(const std::stop_token& stop) {
  constexpr Nanos kCommandTimeout = 20 * kSecond;
  ::pthread_setname_np(::pthread_self(), "notifier");
  std::unique_lock lock(mutex_);
  while (added_.wait(lock, stop, [this] { return !queue_.empty(); })) {
    const Notification next = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      run_in_worker(next.command, next.json, next.user, kCommandTimeout);
    } catch (const std::exception& failure) {
      spdlog::warn("on_incident failed for {}: {}", next.id,
                   printable(failure.what()));
      // A command that hangs must not hold up the daemon's end once for each.
      if (stop.stop_requested()) return;
    }
    lock.lock();
  }
}

}  // namespace gpuprof::incidents
