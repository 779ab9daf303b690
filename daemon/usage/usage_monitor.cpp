#include "daemon/usage/usage_monitor.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "daemon/usage/process_meter.h"
#include "lib/os/descriptors.h"

namespace gpuprof::usage {
namespace {

// While no process runs.
constexpr Nanos kQuietRoundPeriod = kSecond;
// With thousands of threads, rounds come less often, and take at most one part
// in this many of a CPU.
constexpr int kRoundShare = 100;
// The same for counting the pages of all processes.
constexpr int kCountShare = 10;
constexpr Nanos kCountAdvance = kSecond;
// Copying on write shows only in a series of counts. So a few forks are counted
// often, and before other processes, rather than all of them too seldom.
constexpr std::size_t kCloselyWatchedForks = 4;
constexpr Nanos kCloseCountPeriod = 350 * kMillisecond;
constexpr Nanos kForkCountPeriod = 2 * kSecond;
constexpr Nanos kCountPeriod = 20 * kSecond;
constexpr Nanos kLastRoundTimeout = 100 * kMillisecond;

}  // namespace

struct UsageMonitor::Shared {
  using Meters = std::map<std::uint32_t, std::shared_ptr<ProcessMeter>>;

  std::mutex mutex;
  std::condition_variable changed;
  Meters meters;  // Only the thread uses what they point to.
  bool has_new_process = false;
  bool is_closing = false;
  bool is_done = false;
  Readings readings;

  // The thread's own.
  HostRound last_round = {.idle = {}};
  Nanos counts_paid_until = 0;
  std::uint64_t cpu_sum = -1;

  bool read_all(const Meters& current);
  void count_pages(const Meters& current);
  void run(Nanos opens, Nanos period);
};

// Returns whether any process has run since the last round.
bool UsageMonitor::Shared::read_all(const Meters& current) {
  HostRound round;
  const std::uint64_t cpu_before = std::exchange(cpu_sum, 0);
  for (const auto& [id, meter] : current) {
    std::optional<v1::Usage> usage = meter->read(round, last_round);
    if (!usage) continue;
    usage->set_process(id);
    cpu_sum += usage->cpu_ns();
    const std::lock_guard lock(mutex);
    readings.usage.push_back(std::move(*usage));
  }
  last_round = std::move(round);
  return cpu_sum != cpu_before;
}

void UsageMonitor::Shared::count_pages(const Meters& current) {
  const Nanos time = now();
  std::vector<std::tuple<bool, Nanos, std::uint32_t>> due;
  std::size_t forks = 0;
  for (const auto& [id, meter] : current) {
    const bool is_close = meter->is_fork() && ++forks <= kCloselyWatchedForks;
    const Nanos period = is_close           ? kCloseCountPeriod
                         : meter->is_fork() ? kForkCountPeriod
                                            : kCountPeriod;
    const Nanos last = meter->last_count().value_or(time - period);
    if (time - last >= period && meter->may_count_pages(time)) {
      due.emplace_back(!is_close, meter->last_count().value_or(0), id);
    }
  }
  std::ranges::sort(due);
  counts_paid_until = std::max(counts_paid_until, time - kCountAdvance);
  for (const auto& [is_later, last, id] : due) {
    if (counts_paid_until > time) return;
    const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
    std::optional<v1::PageCount> count = current.at(id)->count_pages();
    counts_paid_until += kCountShare * (now(CLOCK_THREAD_CPUTIME_ID) - began);
    if (!count) continue;
    count->set_process(id);
    const std::lock_guard lock(mutex);
    readings.page_counts.push_back(std::move(*count));
    if (is_closing) return;
  }
}

void UsageMonitor::Shared::run(Nanos opens, Nanos period) {
  ::pthread_setname_np(::pthread_self(), "usage");
  Nanos earliest = opens;
  Nanos due = opens;
  std::unique_lock lock(mutex);
  while (!is_done) {
    // A new process is read as soon as may be, since its sums begin then.
    const Nanos wait = (has_new_process ? earliest : due) - now();
    if (wait > 0 && !is_closing) {
      changed.wait_for(lock, std::chrono::nanoseconds(wait));
      continue;
    }
    const bool is_last = is_closing;
    const Meters current = meters;
    has_new_process = false;
    lock.unlock();
    const Nanos began = now();
    const Nanos work_before = now(CLOCK_THREAD_CPUTIME_ID);
    due = earliest = began + period;
    try {
      if (!read_all(current)) due = began + std::max(period, kQuietRoundPeriod);
      earliest =
          began + kRoundShare * (now(CLOCK_THREAD_CPUTIME_ID) - work_before);
      due = std::max(due, earliest);
      if (!is_last) count_pages(current);
    } catch (const os::OutOfDescriptors&) {
      // Sums lose nothing by a missed round.
    }
    lock.lock();
    is_done = is_last;
  }
  changed.notify_all();
}

UsageMonitor::UsageMonitor(Nanos opens, Nanos period, double max_pause)
    : shared_(std::make_shared<Shared>()), max_pause_(max_pause) {
  std::thread(&Shared::run, shared_, opens, period).detach();
}

UsageMonitor::~UsageMonitor() {
  const std::lock_guard lock(shared_->mutex);
  shared_->meters.clear();
  shared_->is_closing = true;
  shared_->changed.notify_all();
}

void UsageMonitor::add_process(std::uint32_t id, const os::Process& process) {
  const auto stat = process.stat();
  if (!stat) return;
  auto meter = std::make_shared<ProcessMeter>(process.pid(), *stat, max_pause_);
  const std::lock_guard lock(shared_->mutex);
  shared_->meters[id] = std::move(meter);
  shared_->has_new_process = true;
  shared_->changed.notify_all();
}

void UsageMonitor::remove_process(std::uint32_t id) {
  const std::lock_guard lock(shared_->mutex);
  shared_->meters.erase(id);
}

void UsageMonitor::finish() {
  std::unique_lock lock(shared_->mutex);
  shared_->is_closing = true;
  shared_->changed.notify_all();
  shared_->changed.wait_for(lock, std::chrono::nanoseconds(kLastRoundTimeout),
                            [this] { return shared_->is_done; });
}

UsageMonitor::Readings UsageMonitor::take_readings() {
  const std::lock_guard lock(shared_->mutex);
  return std::exchange(shared_->readings, {});
}

}  // namespace gpuprof::usage
