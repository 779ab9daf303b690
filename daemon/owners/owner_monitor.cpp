#include "daemon/owners/owner_monitor.h"

#include <pthread.h>

#include <algorithm>
#include <exception>
#include <random>
#include <utility>

#include "lib/os/scheduling.h"

namespace gpuprof::owners {
namespace {

// Readings, and polls too, take one part in this many of a CPU.
constexpr int kCpuShare = 40;
constexpr Nanos kLongestReading = 5 * kSecond;
// After the window, for all processes: to read them once more, and to read
// those that have not been read at all.
constexpr Nanos kLastReadingsTime = 100 * kMillisecond;
constexpr Nanos kFirstReadingsTime = kSecond;
constexpr Nanos kRecordPeriod = 500 * kMillisecond;
// These periods are a part of the time in which nothing has grown.
constexpr Nanos kShortestReadingPeriod = 100 * kMillisecond;
constexpr Nanos kLongestReadingPeriod = 5 * kSecond;
constexpr int kReadingsPerQuietTime = 4;
constexpr Nanos kShortestPollPeriod = kMillisecond;
constexpr Nanos kLongestPollPeriod = 50 * kMillisecond;
constexpr int kPollsPerQuietTime = 2000;

Nanos thread_time() { return now(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace

OwnerMonitor::OwnerMonitor()
    : thread_([this](const std::stop_token& stop) { run(stop); }) {}

void OwnerMonitor::add(std::unique_ptr<ProcessOwners> process) {
  const std::lock_guard lock(mutex_);
  added_.push_back(std::move(process));
  changed_.notify_all();
}

OwnerMonitor::Results OwnerMonitor::take_results() {
  const std::lock_guard lock(mutex_);
  return std::exchange(results_, {});
}

void OwnerMonitor::finish() {
  thread_.request_stop();
  thread_.join();
}

void OwnerMonitor::publish(Watched& watched, bool is_last) {
  if (!is_last && now() < watched.next_record) return;
  std::optional<v1::Owners> record = watched.owners->take_record();
  const auto notice = is_last ? watched.owners->notice() : std::nullopt;
  const std::lock_guard lock(mutex_);
  if (notice) results_.notices.push_back(*notice);
  if (!record) return;
  results_.records.push_back(std::move(*record));
  watched.next_record = now() + kRecordPeriod;
}

// Returns how soon it wants the next visit.
Nanos OwnerMonitor::visit(Watched& watched, const std::stop_token& stop) {
  ProcessOwners& owners = *watched.owners;
  const Nanos began = now();
  // A job may run out of memory soon after it has built its model.
  const Nanos quiet = owners.has_tensors() ? began - owners.last_growth() : 0;
  const bool is_first = !owners.has_been_read();
  if (began >= watched.next_reading || stop.stop_requested()) {
    const Nanos work_before = thread_time();
    owners.read_all([&] {
      const Nanos time = now();
      if (!stop.stop_requested()) return time > began + kLongestReading;
      if (stopped_ == 0) stopped_ = time;
      return time - stopped_ >
             (is_first ? kFirstReadingsTime : kLastReadingsTime);
    });
    watched.next_reading =
        now() +
        std::max(
            kCpuShare * std::ssize(watched_) * (thread_time() - work_before),
            std::clamp(quiet / kReadingsPerQuietTime, kShortestReadingPeriod,
                       kLongestReadingPeriod));
  }
  return owners.lacks_gradients()
             ? std::clamp(quiet / kPollsPerQuietTime, kShortestPollPeriod,
                          kLongestPollPeriod)
             : kLongestPollPeriod;
}

void OwnerMonitor::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "owners");
  os::run_in_background();
  // Polls at a fixed period could always miss the optimizer's step.
  std::minstd_rand random(std::random_device{}());
  Nanos period = 0;
  for (bool is_last = false; !is_last;) {
    {
      const std::chrono::nanoseconds wait(
          std::uniform_int_distribution(period / 2, 3 * period / 2)(random));
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, wait, [this] { return !added_.empty(); });
      is_last = stop.stop_requested();
      for (auto& owners : std::exchange(added_, {})) {
        watched_.push_back({std::move(owners)});
      }
    }
    period = kLongestPollPeriod;
    Nanos polling = 0;
    for (Watched& watched : watched_) {
      try {
        period = std::min(period, visit(watched, stop));
        const Nanos work_before = thread_time();
        if (!stop.stop_requested()) watched.owners->poll_gradients();
        polling += thread_time() - work_before;
        publish(watched, is_last || watched.owners->has_ended());
      } catch (const std::exception&) {
        // Descriptors or memory were short. The capture goes on, and the next
        // reading may have more luck.
        watched.next_reading = now() + kLongestReadingPeriod;
      }
    }
    period = std::max(period, kCpuShare * polling);
    std::erase_if(watched_, [](const Watched& watched) {
      return watched.owners->has_ended();
    });
  }
}

}  // namespace gpuprof::owners
