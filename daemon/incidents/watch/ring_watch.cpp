#include "daemon/incidents/watch/ring_watch.h"

#include <fmt/core.h>

#include "daemon/incidents/watch/job_triggers.h"

namespace gpuprof::incidents {

RingWatch::RingWatch(Ring ring)
    : ring_(std::move(ring)), triggers_(std::make_unique<JobTriggers>()) {}

RingWatch::~RingWatch() = default;

void RingWatch::add(const v1::Chunk& chunk, bool was_written) {
  constexpr std::size_t kMaxUnclaimedAlarms = 256;
  const std::lock_guard lock(mutex_);
  open_.clear();
  for (v1::Alarm& alarm : triggers_->add(chunk)) {
    alarm.set_ring(ring_.id);
    Alarms& alarms = alarm.is_open() ? open_ : ended_;
    if (alarms.size() < kMaxUnclaimedAlarms) alarms.push_back(std::move(alarm));
  }
  costs_.ticks += chunk.samples().weight_ns_size();
  costs_.late_ticks += chunk.losses().late_ticks();
  costs_.paused += static_cast<Nanos>(chunk.losses().paused_ns());
  for (const std::uint64_t time : chunk.samples().unsampled_ns()) {
    costs_.unsampled += static_cast<Nanos>(time);
  }
  if (!was_written) costs_.unwritten += chunk.end_ns() - chunk.begin_ns();
}

void RingWatch::end() {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
}

RingWatch::News RingWatch::take_news() {
  const std::lock_guard lock(mutex_);
  News news{std::exchange(ended_, {}), has_ended_,
            !ring_.job.empty() ? "job " + ring_.job
            : triggers_->is_rank()
                ? fmt::format("ranks of {}", ring_.parent_pid)
                : "ring " + ring_.id};
  news.alarms.insert(news.alarms.end(), open_.begin(), open_.end());
  return news;
}

JobVitals RingWatch::vitals() {
  const std::lock_guard lock(mutex_);
  JobVitals vitals{
      .uid = ring_.uid, .job = ring_.job, .pid = ring_.pid, .costs = costs_};
  triggers_->add_vitals(vitals);
  return vitals;
}

}  // namespace gpuprof::incidents
