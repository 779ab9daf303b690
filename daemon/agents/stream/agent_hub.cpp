#include "daemon/agents/stream/agent_hub.h"

#include <algorithm>
#include <utility>

namespace gpuprof::agents {
namespace {

// The stream waits while every inbox holds more than this.
constexpr std::size_t kWaitBytes = 1 << 20;
// Past this, an inbox gets definitions but no events.
constexpr std::size_t kDropBytes = 8 << 20;
// Past this, its subscription fails.
constexpr std::size_t kMaxInboxBytes = 64 << 20;
// How long a closed subscription waits for its last events. The agent asks
// CUPTI for its records ten times a second.
constexpr Nanos kShortestLinger = 250 * kMillisecond;
constexpr Nanos kLongestLinger = 3 * kSecond;

void put(AgentHub::Inbox& inbox, v1::AgentBatch batch) {
  inbox.bytes += inbox.queue.emplace_back(std::move(batch)).SpaceUsedLong();
}

void finish(AgentHub::Inbox& inbox, std::optional<notices::Notice> failure) {
  if (!std::exchange(inbox.is_done, true)) inbox.failure = std::move(failure);
}

}  // namespace

AgentHub::AgentHub(const AgentAddress& agent, const WindowRequest& request,
                   Subscription& first)
    : pid_(agent.process.pid()),
      has_memory_(request.memory),
      has_shapes_(request.shapes),
      has_native_stacks_(request.native_stacks),
      clock_offset_(os::Process::self().clock_offset() -
                    agent.process.clock_offset()) {
  const EventFilter filter{.from = request.opens == 0
                                       ? EventFilter::kAlways
                                       : request.opens - clock_offset_};
  first = inboxes_.insert(inboxes_.end(), {filter, request.deadline});
  link_.emplace(agent, request, static_cast<Reader&>(*this));
}

std::optional<AgentHub::Subscription> AgentHub::subscribe(
    const WindowRequest& request) {
  const std::lock_guard lock(mutex_);
  if (is_ending_) return std::nullopt;
  Inbox inbox{
      {.from = std::max(request.opens, now()) - clock_offset_,
       .without_memory = has_memory_ && !request.memory,
       .without_native_stacks = has_native_stacks_ && !request.native_stacks},
      request.deadline};
  for (v1::AgentBatch& batch : history_.replay()) put(inbox, std::move(batch));
  const auto subscription = inboxes_.insert(inboxes_.end(), std::move(inbox));
  update_window();
  return subscription;
}

void AgentHub::update_window() {
  changed_.notify_all();
  std::optional<Nanos> latest;
  for (const Inbox& inbox : inboxes_) {
    if (inbox.closed_at != 0 || inbox.is_done) continue;
    latest =
        std::max(latest.value_or(0),
                 inbox.deadline == 0 ? EventFilter::kNever : inbox.deadline);
  }
  if (latest) {
    link_->move_deadline(*latest == EventFilter::kNever ? 0 : *latest);
  } else {
    is_ending_ = true;
    link_->ask_to_end();
  }
}

void AgentHub::take(v1::AgentBatch batch) {
  if (batch.started() && started_at_ == 0) started_at_ = now();
  const bool is_quiet = batch.events().type().empty();
  std::unique_lock lock(mutex_);
  history_.add(batch);
  for (Inbox& inbox : inboxes_) {
    if (inbox.is_done) continue;
    deliver(inbox,
            &inbox == &inboxes_.back() ? std::exchange(batch, {}) : batch);
    finish_if_complete(inbox, is_quiet);
  }
  changed_.notify_all();
  changed_.wait(lock, [this] {
    return std::ranges::all_of(inboxes_, &Inbox::is_done) ||
           std::ranges::any_of(inboxes_, [](const Inbox& inbox) {
             return !inbox.is_done && inbox.bytes <= kWaitBytes;
           });
  });
}

void AgentHub::deliver(Inbox& inbox, v1::AgentBatch batch) {
  history_.narrow(batch, inbox.filter);
  if (batch.has_events() && now() - clock_offset_ < inbox.filter.from) {
    batch.mutable_events()->clear_dropped_gpu();
    batch.mutable_events()->clear_dropped_host();
  }
  if (inbox.bytes > kDropBytes) history_.drop_events(batch);
  if (inbox.bytes <= kMaxInboxBytes) return put(inbox, std::move(batch));
  finish(inbox, notices::SharedWindowTooFast{pid_});
}

// While the window goes on for others, the agent does not say when one
// capture's last events have been sent. So that is read from the events.
void AgentHub::finish_if_complete(Inbox& inbox, bool batch_was_quiet) {
  if (inbox.closed_at == 0 || is_ending_) return;
  const AgentHistory::Progress& progress = history_.progress();
  const Nanos to = inbox.filter.to;
  // The first quiet batch may have been on its way already.
  inbox.quiet_batches += batch_was_quiet ? 1 : 0;
  const bool has_calls = progress.last_call > to || inbox.quiet_batches >= 2;
  const bool has_work =
      progress.last_work > to || progress.work_id >= progress.launch_id;
  const Nanos waited = now() - inbox.closed_at;
  if (has_calls && has_work && waited > kShortestLinger) {
    finish(inbox, std::nullopt);
  } else if (waited > kLongestLinger) {
    finish(inbox, notices::SharedWindowLeftEarly{pid_});
  }
}

void AgentHub::take_end(std::optional<notices::Notice> failure) {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  for (Inbox& inbox : inboxes_) finish(inbox, failure);
  changed_.notify_all();
}

std::optional<v1::AgentBatch> AgentHub::next(Subscription subscription) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return !subscription->queue.empty() || subscription->is_done;
  });
  if (subscription->queue.empty()) return std::nullopt;
  subscription->bytes -= subscription->queue.front().SpaceUsedLong();
  v1::AgentBatch batch = std::move(subscription->queue.front());
  subscription->queue.pop_front();
  changed_.notify_all();
  return batch;
}

void AgentHub::close(Subscription subscription) {
  const std::lock_guard lock(mutex_);
  subscription->closed_at = now();
  update_window();
  if (!is_ending_) {
    subscription->filter.to = subscription->closed_at - clock_offset_;
  }
}

void AgentHub::cut_off(Subscription subscription) {
  const std::lock_guard lock(mutex_);
  finish(*subscription, notices::AgentSilent{pid_, started_at_ != 0});
  update_window();
}

void AgentHub::unsubscribe(Subscription subscription) {
  const std::lock_guard lock(mutex_);
  inboxes_.erase(subscription);
  update_window();
}

}  // namespace gpuprof::agents
