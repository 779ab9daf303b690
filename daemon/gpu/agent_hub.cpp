#include "daemon/gpu/agent_hub.h"

#include <fmt/core.h>

namespace gpuprof::gpu {
namespace {

// The stream waits while every inbox has the first size. An inbox gets no
// events past the second, and not even definitions past the third.
constexpr std::size_t kWaitBytes = 1 << 20;
constexpr std::size_t kDropBytes = 8 << 20;
constexpr std::size_t kMostBytes = 64 << 20;
// The agent asks CUPTI for its records ten times a second.
constexpr Nanos kShortestLinger = 250 * kMillisecond;
constexpr Nanos kLongestLinger = 3 * kSecond;

void put(AgentHub::Inbox& inbox, v1::AgentBatch batch) {
  inbox.bytes += inbox.queue.emplace_back(std::move(batch)).SpaceUsedLong();
}

void finish(AgentHub::Inbox& inbox, std::optional<Error> failure) {
  if (!std::exchange(inbox.is_done, true)) inbox.failure = std::move(failure);
}

}  // namespace

AgentHub::AgentHub(const sampler::Target& target,
                   const sampler::Options& options, Nanos opens, Nanos deadline,
                   Seat& seat)
    : pid_(target.process().pid()),
      has_memory_(options.memory),
      has_native_frames_(options.native_events),
      clock_offset_(os::Process::self().clock_offset() -
                    target.process().clock_offset()) {
  const Interest interest{.from = opens == 0 ? Interest::kAlways
                                             : opens - clock_offset_};
  seat = inboxes_.insert(inboxes_.end(), {interest, deadline});
  link_.emplace(target, options, deadline, static_cast<Reader&>(*this));
}

std::optional<AgentHub::Seat> AgentHub::join(const sampler::Options& options,
                                             Nanos opens, Nanos deadline) {
  const std::lock_guard lock(mutex_);
  if (is_ending_) return std::nullopt;
  Inbox inbox{
      {.from = std::max(opens, now()) - clock_offset_,
       .without_memory = has_memory_ && !options.memory,
       .without_native_frames = has_native_frames_ && !options.native_events},
      deadline};
  for (v1::AgentBatch& batch : history_.replay()) put(inbox, std::move(batch));
  const auto seat = inboxes_.insert(inboxes_.end(), std::move(inbox));
  update_window();
  return seat;
}

void AgentHub::update_window() {
  changed_.notify_all();
  std::optional<Nanos> latest;
  for (const Inbox& inbox : inboxes_) {
    if (inbox.closed_at != 0 || inbox.is_done) continue;
    latest = std::max(latest.value_or(0),
                      inbox.deadline == 0 ? Interest::kNever : inbox.deadline);
  }
  if (latest) {
    link_->move_deadline(*latest == Interest::kNever ? 0 : *latest);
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
  history_.narrow(batch, inbox.interest);
  if (batch.has_events() && now() - clock_offset_ < inbox.interest.from) {
    batch.mutable_events()->clear_dropped_gpu();
    batch.mutable_events()->clear_dropped_host();
  }
  if (inbox.bytes > kDropBytes) history_.drop_events(batch);
  if (inbox.bytes <= kMostBytes) return put(inbox, std::move(batch));
  finish(inbox, Error(ErrorCode::kBusy,
                      fmt::format("this capture fell far behind another of "
                                  "process {}, so its events end there",
                                  pid_),
                      "take one capture at a time"));
}

// While the window goes on for others, the agent does not say when one
// capture's last events have been sent. So that is read from the events.
void AgentHub::finish_if_complete(Inbox& inbox, bool batch_was_quiet) {
  if (inbox.closed_at == 0 || is_ending_) return;
  const AgentHistory::Progress& progress = history_.progress();
  const Nanos to = inbox.interest.to;
  // The first quiet batch may have been on its way already.
  inbox.quiet_batches += batch_was_quiet ? 1 : 0;
  const bool has_calls = progress.last_call > to || inbox.quiet_batches >= 2;
  const bool has_work =
      progress.last_work > to || progress.work_id >= progress.launch_id;
  const Nanos waited = now() - inbox.closed_at;
  if (has_calls && has_work && waited > kShortestLinger) {
    finish(inbox, std::nullopt);
  } else if (waited > kLongestLinger) {
    finish(inbox,
           Error(ErrorCode::kUnavailable,
                 fmt::format("process {}: its last GPU events may be missing, "
                             "since they had not come when this capture left "
                             "its agent to another",
                             pid_),
                 "take one capture at a time"));
  }
}

void AgentHub::take_end(std::optional<Error> failure) {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  for (Inbox& inbox : inboxes_) finish(inbox, failure);
  changed_.notify_all();
}

std::optional<v1::AgentBatch> AgentHub::next(Seat seat) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !seat->queue.empty() || seat->is_done; });
  if (seat->queue.empty()) return std::nullopt;
  seat->bytes -= seat->queue.front().SpaceUsedLong();
  v1::AgentBatch batch = std::move(seat->queue.front());
  seat->queue.pop_front();
  changed_.notify_all();
  return batch;
}

void AgentHub::close(Seat seat) {
  const std::lock_guard lock(mutex_);
  seat->closed_at = now();
  update_window();
  if (!is_ending_) seat->interest.to = seat->closed_at - clock_offset_;
}

void AgentHub::cut_off(Seat seat) {
  const std::lock_guard lock(mutex_);
  finish(
      *seat,
      Error(ErrorCode::kUnavailable,
            fmt::format(
                "the agent in process {} does not answer, so {} missing", pid_,
                started_at_ != 0 ? "its last events are" : "its events are"),
            "check whether the process is stopped, or another capture is "
            "using its agent"));
  update_window();
}

void AgentHub::leave(Seat seat) {
  const std::lock_guard lock(mutex_);
  inboxes_.erase(seat);
  update_window();
}

}  // namespace gpuprof::gpu
