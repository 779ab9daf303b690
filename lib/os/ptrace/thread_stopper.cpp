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
  int inhibitors = 0;
};

// Never destroyed: a tracer may still be waiting as the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

// The stop is registered while the result lives. Null if the thread has a stop
// already.
std::shared_ptr<Registry> register_stop(pid_t tid) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  all.changed.wait(lock, [&] { return all.inhibitors == 0; });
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
  // Whoever takes this pointer first decides: the tracer calls it, or visit()
  // gives up. Not under a lock, which a tracer must never wait for.
  std::atomic<const std::function<void(const arch::Registers&)>*> visit =
      nullptr;
  std::optional<Outcome> outcome;
  std::exception_ptr failure;
};

struct ThreadStopper::TracerPool {
  std::mutex mutex;
  std::condition_variable asked;
  std::condition_variable answered;
  std::shared_ptr<Request> next;
  std::optional<pthread_t> idle;  // The tracer that will take `next`.
  int idle_cpu = -1;              // The CPU that it is bound to.
  cpu_set_t allowed_cpus = {};
  int busy = 0;
  bool closed = false;
  std::vector<Pause> pauses;

  void run_tracer();
  void bind_idle_to_this_cpu();
};

void ThreadStopper::TracerPool::run_tracer() {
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
// Left to itself, the scheduler may wake the tracer on the target's.
void ThreadStopper::TracerPool::bind_idle_to_this_cpu() {
  const int cpu = ::sched_getcpu();
  if (!idle || cpu < 0 || std::exchange(idle_cpu, cpu) == cpu) return;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  ::pthread_setaffinity_np(*idle, sizeof only, &only);
}

ThreadStopper::ThreadStopper() : pool_(std::make_shared<TracerPool>()) {
  ::sched_getaffinity(0, sizeof(cpu_set_t), &pool_->allowed_cpus);
}

ThreadStopper::~ThreadStopper() {
  const std::lock_guard lock(pool_->mutex);
  pool_->closed = true;
  pool_->asked.notify_all();
}

ThreadStopper::Outcome ThreadStopper::visit(
    pid_t pid, pid_t tid,
    const std::function<void(const arch::Registers&)>& visit) {
  const auto request = std::make_shared<Request>();
  request->pid = pid;
  request->tid = tid;
  request->visit = &visit;
  request->registration = register_stop(tid);

  TracerPool& pool = *pool_;
  std::unique_lock lock(pool.mutex);
  if (!request->registration || pool.busy >= kMaxPendingStops) {
    return Outcome::kLate;
  }
  if (!pool.idle) {
    std::thread thread(&TracerPool::run_tracer, pool_);
    pool.idle = thread.native_handle();
    thread.detach();
  }
  pool.bind_idle_to_this_cpu();
  pool.next = request;
  lock.unlock();
  pool.asked.notify_one();

  lock.lock();
  const auto is_answered = [&] { return request->outcome.has_value(); };
  if (!pool.answered.wait_for(lock, kWaitLimit, is_answered) &&
      request->visit.exchange(nullptr) != nullptr) {
    pool.next.reset();
    return Outcome::kLate;
  }
  pool.answered.wait(lock, is_answered);
  if (request->failure) std::rethrow_exception(request->failure);
  return request->outcome.value_or(Outcome::kGone);
}

std::vector<ThreadStopper::Pause> ThreadStopper::take_pauses() {
  const std::lock_guard lock(pool_->mutex);
  return std::exchange(pool_->pauses, {});
}

void ThreadStopper::await_pending_stops(Nanos timeout) {
  std::unique_lock lock(pool_->mutex);
  pool_->answered.wait_for(lock, std::chrono::nanoseconds(timeout),
                           [this] { return pool_->busy == 0; });
}

bool ThreadStopper::has_pending_stop(pid_t tid) {
  const std::lock_guard lock(registry().mutex);
  return registry().tids.contains(tid);
}

ThreadStopper::Inhibitor::Inhibitor(Nanos timeout) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  ++all.inhibitors;
  all_have_ended_ =
      all.changed.wait_for(lock, std::chrono::nanoseconds(timeout),
                           [&] { return all.tids.empty(); });
}

ThreadStopper::Inhibitor::~Inhibitor() {
  const std::lock_guard lock(registry().mutex);
  --registry().inhibitors;
  registry().changed.notify_all();
}

}  // namespace gpuprof::os
