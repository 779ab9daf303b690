#include "daemon/incidents/triggers/slowdown_trigger.h"

#include <algorithm>

namespace gpuprof::incidents {
namespace {

using analysis::step_quantile;
using analysis::StepPeriod;

// Each lasts two seconds, or a step.
constexpr std::size_t kRecentPeriods = 10;
constexpr std::size_t kFewestEarlierPeriods = 6;
constexpr std::size_t kMaxPeriods = 900;
// A fifth slower raises the alarm, and half of that keeps it open.
constexpr int kSlowdownPart = 5;
// From then on, the slower pace is the usual one.
constexpr Nanos kLongestSlowdown = 600 * kSecond;

// Where the longest run begins that ends the series and mostly is as `is_new`
// asks.
template <typename Predicate>
Nanos change_point(std::span<const StepPeriod> periods, Predicate is_new) {
  Nanos time = periods.back().end;
  int score = 0;
  int best = 0;
  for (auto period = periods.rbegin(); period != periods.rend(); ++period) {
    score += is_new(period->step()) ? 1 : -1;
    if (score <= best) continue;
    best = score;
    time = period->start;
  }
  return time;
}

}  // namespace

SlowdownTrigger::Periods SlowdownTrigger::recent() const {
  return Periods(periods_).last(std::min(periods_.size(), kRecentPeriods));
}

SlowdownTrigger::Periods SlowdownTrigger::since(Nanos time) const {
  return {std::ranges::lower_bound(periods_, time, {}, &StepPeriod::start),
          periods_.end()};
}

Nanos SlowdownTrigger::recent_step() const {
  return step_quantile(recent(), 0.5);
}

void SlowdownTrigger::look_for_slowdown() {
  if (periods_.size() < kRecentPeriods + kFewestEarlierPeriods) return;
  const Periods earlier =
      Periods(periods_).first(periods_.size() - kRecentPeriods);
  const Nanos usual = step_quantile(earlier, 0.5);
  const Nanos margin = usual / kSlowdownPart;
  const Nanos step = recent_step();
  // A job whose pace has always swung must go beyond its swings.
  if (step <
          std::max(usual + margin, step_quantile(earlier, 0.75) + margin / 2) ||
      step_quantile(recent(), 0.2) < usual + margin * 3 / 4) {
    return;
  }
  const Nanos begin = change_point(
      periods_, [&](Nanos time) { return time > usual + margin * 3 / 4; });
  alarm_ = alarm_of(v1::Alarm::SLOWDOWN, begin, periods_.back().end, true);
  alarm_->set_trains(true);
  alarm_->set_usual_step_ns(usual);
  alarm_->set_step_ns(step_quantile(since(begin), 0.5));
}

void SlowdownTrigger::follow_slowdown(v1::Alarm& alarm) {
  const Periods slow = since(alarm.begin_ns());
  if (slow.empty()) return;
  const Nanos limit =
      alarm.usual_step_ns() + alarm.usual_step_ns() / kSlowdownPart / 2;
  if (recent_step() < limit) {
    alarm.set_end_ns(
        change_point(slow, [limit](Nanos time) { return time < limit; }));
    alarm.set_is_open(false);
    return;
  }
  alarm.set_end_ns(slow.back().end);
  if (slow.back().step() >= limit) alarm.set_step_ns(step_quantile(slow, 0.5));
  if (alarm.end_ns() - alarm.begin_ns() > kLongestSlowdown) {
    alarm.set_is_open(false);
    periods_.erase(periods_.begin(), periods_.end() - std::ssize(slow));
  }
}

void SlowdownTrigger::add(const profile::StepCount& count, Alarms& alarms) {
  const auto period = joiner_.add(count);
  // Another optimizer may well train another model.
  if (count.steps == 0) {
    periods_.clear();
    if (alarm_) alarm_->set_is_open(false);
  }
  if (period) follow(*period);
  if (!alarm_ || alarm_->is_open()) return;
  alarms.push_back(*alarm_);
  alarm_.reset();
}

void SlowdownTrigger::follow(const StepPeriod& period) {
  if (periods_.size() == kMaxPeriods) periods_.erase(periods_.begin());
  periods_.push_back(period);
  if (!alarm_) return look_for_slowdown();
  follow_slowdown(*alarm_);
}

void SlowdownTrigger::check(Alarms& alarms) const {
  if (alarm_) alarms.push_back(*alarm_);
}

}  // namespace gpuprof::incidents
