#include "lib/os/ptrace/thread_stopper.h"

#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "lib/os/ptrace/ptrace_stop.h"
#include "lib/os/scheduling.h"

namespace gpuprof::os {
namespace {

constexpr std::chrono::milliseconds kWaitLimit(20);
constexpr int kMaxPendingStops = 64;

// All the stops in this process.
struct Registry {
  std::mutex mutex;
  std::condition_variable changed;
  std::set<pid_t> tids;
  int hold_offs = 0;
};

// Never destroyed: a holder may still be waiting as the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

// Null if the thread has a stop already.
std::shared_ptr<Registry> register_stop(pid_t tid) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  all.changed.wait(lock, [&] { return all.hold_offs == 0; });
  if (!all.tids.insert(tid).second) return nullptr;
  return {&all, [tid](Registry* owner) {
            const std::lock_guard ending(owner->mutex);
            owner->tids.erase(tid);
            owner->changed.notify_all();
          }};
}

}  // namespace

struct ThreadStopper::Request {
  pid_t pid = 0;
  pid_t tid = 0;
  std::shared_ptr<Registry> registration;
  // Whoever takes it first decides: the holder calls it, or the caller gives
  // up. Not under a lock, which a holder must never wait for.
  std::atomic<const std::function<void(const arch::Registers&)>*> visit =
      nullptr;
  std::optional<Outcome> outcome;
  std::exception_ptr failure;
};

struct ThreadStopper::Holders {
  std::mutex mutex;
  std::condition_variable asked;
  std::condition_variable answered;
  std::shared_ptr<Request> next;
  std::optional<pthread_t> idle;  // The holder that will take it.
  int idle_cpu = -1;              // Where that is bound to run.
  cpu_set_t allowed_cpus = {};
  int busy = 0;
  bool closed = false;
  std::vector<Pause> pauses;

  void hold_stops();
  void bind_idle_to_this_cpu();
};

void ThreadStopper::Holders::hold_stops() {
  ::pthread_setname_np(::pthread_self(), "stop-holder");
  run_promptly();
  Tracer tracer;
  std::unique_lock lock(mutex);
  while (true) {
    asked.wait(lock, [this] { return next || closed; });
    if (!next) return;
    const std::shared_ptr<Request> request = std::move(next);
    int cpu = std::exchange(idle_cpu, -1);
    idle.reset();
    ++busy;
    lock.unlock();

    bool visited = false;
    const auto visit = [&](const arch::Registers& registers) {
      const auto* function = request->visit.exchange(nullptr);
      visited = function != nullptr;
      try {
        if (visited) (*function)(registers);
      } catch (...) {
        request->failure = std::current_exception();
      }
    };
    // When the stop comes, any free CPU will do.
    const auto unbind = [&] {
      ::sched_setaffinity(0, sizeof allowed_cpus, &allowed_cpus);
      cpu = -1;
    };
    const Tracer::Result result = tracer.stop(request->tid, visit, unbind);
    request->registration.reset();

    lock.lock();
    --busy;
    if (result.pause) {
      pauses.push_back({request->pid, request->tid, *result.pause});
    }
    request->outcome = visited          ? Outcome::kVisited
                       : result.refused ? Outcome::kRefused
                                        : Outcome::kGone;
    const bool stays = !result.must_exit && !idle;
    if (stays) {
      idle = ::pthread_self();
      idle_cpu = cpu;
    }
    lock.unlock();
    answered.notify_all();
    if (!stays) return;
    lock.lock();
  }
}

// The caller is about to sleep, so its CPU is the one that is sure to be free.
// Left to itself, the scheduler may wake the holder on the target's.
void ThreadStopper::Holders::bind_idle_to_this_cpu() {
  const int cpu = ::sched_getcpu();
  if (!idle || cpu < 0 || std::exchange(idle_cpu, cpu) == cpu) return;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  ::pthread_setaffinity_np(*idle, sizeof only, &only);
}

ThreadStopper::ThreadStopper() : holders_(std::make_shared<Holders>()) {
  ::sched_getaffinity(0, sizeof(cpu_set_t), &holders_->allowed_cpus);
}

ThreadStopper::~ThreadStopper() {
  const std::lock_guard lock(holders_->mutex);
  holders_->closed = true;
  holders_->asked.notify_all();
}

ThreadStopper::Outcome ThreadStopper::visit(
    pid_t pid, pid_t tid,
    const std::function<void(const arch::Registers&)>& visit) {
  const auto request = std::make_shared<Request>();
  request->pid = pid;
  request->tid = tid;
  request->visit = &visit;
  request->registration = register_stop(tid);

  Holders& holders = *holders_;
  std::unique_lock lock(holders.mutex);
  if (!request->registration || holders.busy >= kMaxPendingStops) {
    return Outcome::kLate;
  }
  if (!holders.idle) {
    std::thread holder(&Holders::hold_stops, holders_);
    holders.idle = holder.native_handle();
    holder.detach();
  }
  holders.bind_idle_to_this_cpu();
  holders.next = request;
  lock.unlock();
  holders.asked.notify_one();

  lock.lock();
  const auto is_answered = [&] { return request->outcome.has_value(); };
  if (!holders.answered.wait_for(lock, kWaitLimit, is_answered) &&
      request->visit.exchange(nullptr) != nullptr) {
    holders.next.reset();
    return Outcome::kLate;
  }
  holders.answered.wait(lock, is_answered);
  if (request->failure) std::rethrow_exception(request->failure);
  return request->outcome.value_or(Outcome::kGone);
}

std::vector<ThreadStopper::Pause> ThreadStopper::take_pauses() {
  const std::lock_guard lock(holders_->mutex);
  return std::exchange(holders_->pauses, {});
}

void ThreadStopper::await_pending_stops(Nanos timeout) {
  std::unique_lock lock(holders_->mutex);
  holders_->answered.wait_for(lock, std::chrono::nanoseconds(timeout),
                              [this] { return holders_->busy == 0; });
}

bool ThreadStopper::has_pending_stop(pid_t tid) {
  const std::lock_guard lock(registry().mutex);
  return registry().tids.contains(tid);
}

ThreadStopper::HoldOff::HoldOff(Nanos timeout) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  ++all.hold_offs;
  all_have_ended_ =
      all.changed.wait_for(lock, std::chrono::nanoseconds(timeout),
                           [&] { return all.tids.empty(); });
}

ThreadStopper::HoldOff::~HoldOff() {
  const std::lock_guard lock(registry().mutex);
  --registry().hold_offs;
  registry().changed.notify_all();
}

}  // namespace gpuprof::os
