#include "daemon/sampling/loop/scout.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "lib/os/descriptors.h"
#include "lib/os/sleep.h"

namespace gpuprof::sampling {
namespace {

// An id is given out a moment before its process can be seen. And lxcfs makes
// up the file that tells of births.
constexpr Nanos kDiscoverAgain = 100 * kMillisecond;
constexpr Nanos kDiscoverAnyway = kSecond;
// Of processes that run no Python yet.
constexpr Nanos kReviewPeriod = 50 * kMillisecond;
// On a host that forks all the time, rounds take at most one part in this many
// of a CPU, unless that would let a short-lived process go unseen for too long.
constexpr int kRoundShare = 10;

template <typename T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

}  // namespace

Scout::Scout(CaptureContext& capture)
    : capture_(capture), tree_(capture.options.targets, *this) {}

void Scout::start() {
  const Options& options = capture_.options;
  tree_.start(options.delay + (options.start == 0 ? 0 : options.start - now()),
              found_.notices);
  publish();
  if (options.single_sample) return;
  thread_ = std::jthread(std::bind_front(&Scout::run, this));
}

void Scout::finish() {
  thread_ = {};
  apply(std::exchange(messages_, {}));
  tree_.review(found_.notices);
  publish();
}

bool Scout::attach(const discovery::PythonProgram& program) {
  auto target = std::make_unique<Target>(
      capture_, program, program.process.status().value_or(os::Status{}));
  // Before the image is checked, or it could have another program's rights.
  auto origin =
      capture_.options.source ? origins_.of(program.process) : nullptr;
  // A vfork() child sees its parent's interpreter, but has no thread in it.
  if (!target->threads().has_python_thread() || !program.image.is_current()) {
    return false;
  }
  if (origin) {
    found_.origins.emplace_back(target->record().id(), std::move(origin));
  }
  found_.targets.push_back(std::move(target));
  return true;
}

// Once a target is published, only release() leads here.
void Scout::detach(pid_t pid) {
  std::erase_if(found_.targets, [pid](const auto& target) {
    return target->process().pid() == pid;
  });
}

void Scout::publish() {
  const discovery::Query& query = capture_.options.targets;
  // With a duration, a capture of jobs waits for their next step.
  const bool is_exhausted =
      query.all ? capture_.options.duration == 0 && tree_.jobs_have_ended()
                : tree_.is_empty();
  if (found_.targets.empty() && found_.notices.empty() &&
      is_exhausted == found_.is_exhausted) {
    return;
  }
  const std::lock_guard lock(mutex_);
  move_to_end(found_.targets, published_.targets);
  move_to_end(found_.origins, published_.origins);
  move_to_end(found_.notices, published_.notices);
  published_.is_exhausted = found_.is_exhausted = is_exhausted;
  has_news_ = true;
}

std::optional<Scout::Finds> Scout::take_finds() {
  if (!has_news_) return std::nullopt;
  const std::lock_guard lock(mutex_);
  has_news_ = false;
  if (failure_) std::rethrow_exception(failure_);
  return std::exchange(published_, {});
}

void Scout::note_birth() {
  const discovery::Query& query = capture_.options.targets;
  if (!query.subprocesses && !query.all) return;
  const std::lock_guard lock(mutex_);
  messages_.saw_birth = true;
  has_messages_.notify_one();
}

void Scout::note_role(pid_t pid, std::string role) {
  const std::lock_guard lock(mutex_);
  messages_.roles.emplace_back(pid, std::move(role));
}

void Scout::release(pid_t pid) {
  const std::lock_guard lock(mutex_);
  messages_.released.push_back(pid);
  has_messages_.notify_one();
}

void Scout::apply(const Messages& messages) {
  for (const auto& [pid, role] : messages.roles) tree_.note_role(pid, role);
  for (const pid_t pid : messages.released) tree_.release(pid);
}

// Returns when the next is due.
Nanos Scout::make_round(const Messages& messages) {
  const std::lock_guard lock(tree_mutex_);
  const Nanos time = now();
  apply(messages);
  // Before the review: a child can be found only while its parent is there.
  try {
    if (messages.saw_birth || time >= next_discovery_) {
      tree_.discover(time);
      next_discovery_ =
          time + (messages.saw_birth ? kDiscoverAgain : kDiscoverAnyway);
    }
    tree_.review(found_.notices);
  } catch (const os::OutOfDescriptors&) {
    // Another part of the program has them for the moment.
    next_discovery_ = time + kDiscoverAgain;
  }
  tree_.attach_due(time, found_.notices);
  publish();
  const std::optional<Nanos> attempt = tree_.next_attempt();
  return attempt ? std::min({next_discovery_, *attempt, time + kReviewPeriod})
                 : next_discovery_;
}

void Scout::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "discovery");
  using std::chrono::nanoseconds;
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const Messages messages = std::exchange(messages_, {});
    lock.unlock();
    const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
    Nanos due = 0;
    try {
      due = make_round(messages);
    } catch (const std::exception&) {
      lock.lock();
      failure_ = std::current_exception();
      has_news_ = true;
      return;
    }
    const Nanos rest = std::min(
        kRoundShare * (now(CLOCK_THREAD_CPUTIME_ID) - began), kReviewPeriod);
    sleep_for(rest, stop);
    lock.lock();
    has_messages_.wait_for(lock, stop, nanoseconds(due - now()), [this] {
      return messages_.saw_birth || !messages_.released.empty();
    });
  }
}

}  // namespace gpuprof::sampling
