#include "daemon/service/recorder/host_recorder.h"

#include <spdlog/spdlog.h>

#include "lib/base/text.h"
#include "lib/os/sleep.h"

namespace gpuprof::service {
namespace {

constexpr Nanos kFindingPeriod = kSecond;
// For a process whose recording has failed, or that was left to another's.
constexpr Nanos kSecondChance = 30 * kSecond;
// Each takes threads and a worker. One user's processes cannot take them all.
constexpr std::size_t kMaxRecordedJobs = 64;
constexpr std::ptrdiff_t kMaxRecordedJobsOfUser = 16;

}  // namespace

// What is recorded under one rate and choice of processes.
struct HostRecorder::Survey {
  Survey(RecorderSettings chosen, const Scope& scope)
      : settings(std::move(chosen)),
        finder(scope.targets, !scope.is_embedded) {}
  Survey(const Survey&) = delete;
  Survey& operator=(const Survey&) = delete;
  // So that they end side by side.
  ~Survey() {
    for (RecordedJob& job : jobs) job.stop();
  }

  bool has_room_for(uid_t user) const {
    const auto is_theirs = [user](const RecordedJob& job) {
      return job.root().uid == user;
    };
    return jobs.size() < kMaxRecordedJobs &&
           std::ranges::count_if(jobs, is_theirs) < kMaxRecordedJobsOfUser;
  }
  // A process is offered again and again, but logged once.
  void log_refusal(const JobFinder::Lineage& process, std::string_view cause) {
    constexpr std::size_t kMaxRemembered = 4096;
    if (refused.size() == kMaxRemembered) refused.clear();
    if (!refused.emplace(process.pid, process.start_ticks).second) return;
    spdlog::warn("recorder: pid {} of uid {} is not recorded: {}", process.pid,
                 process.uid, printable(cause));
  }

  const RecorderSettings settings;
  JobFinder finder;
  std::list<RecordedJob> jobs;
  std::set<std::pair<pid_t, std::int64_t>> refused;
};

HostRecorder::HostRecorder(const std::string& state_directory,
                           Settings settings, Scope scope,
                           incidents::IncidentKeeper::Publish publish)
    : scope_(std::move(scope)),
      rings_(state_directory, settings.recorder.limits),
      keeper_(rings_, std::move(publish)),
      settings_(std::move(settings)),
      thread_(std::bind_front(&HostRecorder::run, this)) {}

void HostRecorder::configure(Settings settings) {
  rings_.configure(settings.recorder.limits);
  const std::lock_guard lock(mutex_);
  settings_ = std::move(settings);
}

void HostRecorder::make_round(Survey& survey, const Settings& settings) {
  survey.jobs.remove_if([](const RecordedJob& job) { return job.has_ended(); });
  for (const JobFinder::Found& found :
       survey.finder.find(settings.recorder.every_python)) {
    const JobFinder::Lineage& process = found.lineage.front();
    survey.finder.offer_again(process.pid, now() + kSecondChance);
    if (std::ranges::any_of(
            survey.jobs, [&](RecordedJob& job) { return job.covers(found); })) {
      continue;
    }
    if (!scope_.is_embedded && !survey.has_room_for(process.uid)) {
      survey.log_refusal(process, "too many jobs are being recorded");
      continue;
    }
    try {
      keeper_.add(
          survey.jobs.emplace_back(found, settings, rings_, scope_.is_embedded)
              .watch());
      has_recorded_ = true;
    } catch (const std::exception& failure) {
      survey.log_refusal(process, failure.what());
    }
  }
  is_exhausted_ = survey.finder.is_exhausted() && survey.jobs.empty();
}

void HostRecorder::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "job-finder");
  std::optional<Survey> survey;
  std::string last_failure;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const Settings settings = settings_;
    const RecorderSettings& wanted = settings.recorder;
    lock.unlock();
    keeper_.set_worker_user(settings.symbolizer.user);
    try {
      if (survey &&
          (!wanted.enabled || wanted.rate_hz != survey->settings.rate_hz ||
           wanted.every_python != survey->settings.every_python)) {
        survey.reset();
      }
      if (wanted.enabled) {
        make_round(survey ? *survey : survey.emplace(wanted, scope_), settings);
      }
      rings_.expire();
    } catch (const std::exception& failure) {
      if (std::exchange(last_failure, failure.what()) != failure.what()) {
        spdlog::warn("recorder: cannot look for jobs: {}",
                     printable(last_failure));
      }
    }
    sleep_for(kFindingPeriod, stop);
  }
}

}  // namespace gpuprof::service
