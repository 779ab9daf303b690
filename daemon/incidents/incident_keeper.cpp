#include "daemon/incidents/incident_keeper.h"

#include <spdlog/spdlog.h>

#include "daemon/store/rings/recall.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/host.h"
#include "lib/os/sleep.h"

namespace gpuprof::incidents {
namespace {

constexpr Nanos kRoundPeriod = 500 * kMillisecond;
// Of an incident that goes on for long, the capture has this much at either
// end.
constexpr Nanos kKeptAtEachEnd = 300 * kSecond;
// Each costs a worker's time and room in the store. So a user may have one
// examination in this time, and save up that many.
constexpr Nanos kExaminationPeriod = 5 * kSecond;
constexpr int kSavedExaminations = 100;

void add_costs(const RecordingCosts& costs, RecordingCosts& sum) {
  sum.ticks += costs.ticks;
  sum.late_ticks += costs.late_ticks;
  sum.paused += costs.paused;
  sum.unsampled += costs.unsampled;
  sum.unwritten += costs.unwritten;
}

}  // namespace

IncidentKeeper::IncidentKeeper(store::Rings& rings, Publish publish)
    : rings_(rings),
      publish_(std::move(publish)),
      thread_(std::bind_front(&IncidentKeeper::run, this)) {}

void IncidentKeeper::add(std::shared_ptr<RingWatch> watch) {
  const std::lock_guard lock(mutex_);
  watches_.push_back(std::move(watch));
}

void IncidentKeeper::set_worker_user(std::string user) {
  const std::lock_guard lock(mutex_);
  worker_user_ = std::move(user);
}

IncidentKeeper::Totals IncidentKeeper::totals() {
  const std::lock_guard lock(mutex_);
  Totals totals = totals_;
  for (const auto& watch : watches_) {
    add_costs(totals.jobs.emplace_back(watch->vitals()).costs, totals.costs);
  }
  return totals;
}

bool IncidentKeeper::has_allowance(uid_t user) {
  Nanos& spent = allowance_spent_[user];
  spent = std::max(spent, now());
  if (spent - now() > kSavedExaminations * kExaminationPeriod) return false;
  spent += kExaminationPeriod;
  return true;
}

JobIncidents::Examination IncidentKeeper::examine(
    const JobKey& key, const Job& job, std::span<const v1::Alarm> alarms) {
  const Nanos begin =
      std::ranges::min(alarms, {}, &v1::Alarm::begin_ns).begin_ns();
  const Nanos end = latest_end(alarms);
  store::Cut cut{.rings = {},
                 .window = {begin - JobIncidents::kTimeBefore,
                            end + JobIncidents::kTimeAfter},
                 .alarms = alarms};
  if (end - begin > 2 * kKeptAtEachEnd) {
    cut.gap = {begin + kKeptAtEachEnd, end - kKeptAtEachEnd};
  }
  for (const auto& [ring, time] : job.rings) cut.rings.insert(ring);
  try {
    if (!has_allowance(key.first)) {
      throw Error(ErrorCode::kBusy,
                  "its user's jobs have raised too many of late");
    }
    std::string capture = store::cut_capture(rings_, cut);
    if (capture.empty()) {
      throw Error(ErrorCode::kNotFound, "its ring has nothing of that time");
    }
    std::unique_lock lock(mutex_);
    const std::string user = worker_user_;
    lock.unlock();
    Analysis analysis = analyse_in_worker(capture, user);
    return {std::move(capture), std::move(analysis)};
  } catch (const std::exception& failure) {
    spdlog::warn("recorder: an alarm about pid {} was not examined: {}",
                 alarms.back().pid(), printable(failure.what()));
    return {};
  }
}

void IncidentKeeper::publish(const JobKey& key, const Job& job,
                             v1::Incident incident, std::string_view capture,
                             Change change) {
  const Nanos to_wall_clock = now(CLOCK_REALTIME) - now();
  const v1::Alarm& first = incident.alarms(0);
  incident.set_uid(key.first);
  incident.set_job(job.label);
  incident.set_host(os::host_name());
  incident.set_began_ns(to_wall_clock + first.begin_ns());
  incident.set_ended_ns(to_wall_clock + latest_end(incident.alarms()));
  if (change == Change::kNew) {
    const std::lock_guard lock(mutex_);
    ++totals_.incidents[first.trigger()];
    for (const auto& watch : watches_) {
      if (watch->ring().id == first.ring()) {
        ++totals_.incidents_of_jobs[{watch->ring().pid, first.trigger()}];
      }
    }
  }
  try {
    publish_(incident, capture, change);
  } catch (const std::exception& failure) {
    spdlog::warn("recorder: incident {} is not stored as it now is: {}",
                 incident.id(), printable(failure.what()));
  }
}

void IncidentKeeper::make_round(bool is_last) {
  struct JobNews {
    Alarms alarms = {};
    bool is_recorded = false;
  };
  const Nanos time = now();
  std::map<JobKey, JobNews> all_news;
  std::vector<std::shared_ptr<RingWatch>> ended;
  std::unique_lock lock(mutex_);
  for (const auto& watch : watches_) {
    RingWatch::News news = watch->take_news();
    const JobKey key{watch->ring().uid, news.group};
    Job& job = jobs_[key];
    job.label = watch->ring().job;
    job.rings[watch->ring().id] = time;
    std::ranges::move(news.alarms, std::back_inserter(all_news[key].alarms));
    all_news[key].is_recorded |= !news.has_ended && !is_last;
    if (news.has_ended) ended.push_back(watch);
  }
  lock.unlock();

  for (auto& entry : jobs_) {
    const JobKey& key = entry.first;
    Job& job = entry.second;
    const JobNews& news = all_news[key];
    job.incidents.make_round(
        news.alarms, time, !news.is_recorded,
        {.examine = [&](auto alarms) { return examine(key, job, alarms); },
         .publish =
             [&](v1::Incident incident, std::string_view capture,
                 Change change) {
               publish(key, job, std::move(incident), capture, change);
             }});
    std::erase_if(job.rings, [&](const auto& ring) {
      return !job.incidents.remembers() &&
             time - ring.second > JobIncidents::kTimeBefore;
    });
  }
  std::erase_if(jobs_,
                [](const auto& entry) { return entry.second.rings.empty(); });

  lock.lock();
  for (const auto& watch : ended) {
    add_costs(watch->vitals().costs, totals_.costs);
    std::erase_if(totals_.incidents_of_jobs, [&](const auto& entry) {
      return entry.first.first == watch->ring().pid;
    });
    std::erase(watches_, watch);
  }
}

void IncidentKeeper::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "incidents");
  for (bool is_last = false; !is_last;) {
    sleep_for(kRoundPeriod, stop);
    is_last = stop.stop_requested();
    try {
      make_round(is_last);
    } catch (const std::exception& failure) {
      spdlog::warn("recorder: cannot look for incidents: {}",
                   printable(failure.what()));
    }
  }
}

}  // namespace gpuprof::incidents
