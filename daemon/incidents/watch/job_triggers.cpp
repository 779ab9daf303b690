#include "daemon/incidents/watch/job_triggers.h"

#include "lib/analysis/alarms/deaths.h"
#include "lib/profile/code/ownership.h"
#include "lib/profile/code/user_phases.h"
#include "lib/profile/family.h"

namespace gpuprof::incidents {
namespace {

constexpr Nanos kClassificationPeriod = 10 * kSecond;
// The driver reports this whenever a program is ended while its kernels run.
constexpr std::uint32_t kXidOfCleanUp = 45;

}  // namespace

ProcessWatch* JobTriggers::watch_of(int pid) {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : &found->second;
}

void JobTriggers::load(const v1::Chunk& chunk) {
  if (chunk.reset() || !loader_) {
    loader_.emplace();
    origin_ = chunk.begin_ns();
    classified_frames_ = 0;
    pids_.clear();
  }
  profile::Profile& profile = loader_->profile();
  for (auto& spans : profile.timeline.spans) spans.clear();
  for (profile::Capture& capture : profile.captures) capture.ticks.clear();
  profile.recording = {};
  profile.notices.clear();
  loader_->add(chunk);
  for (const v1::Process& record : chunk.processes()) {
    pids_[record.id()] = record.pid();
  }

  // As a report does, so that the user's own evaluation is known for one.
  if (profile.stacks.frame_count() > classified_frames_ &&
      chunk.end_ns() >= next_classification_ &&
      std::ranges::count(profile.threads, profile::Producer::kNoProcess,
                         &profile::Thread::process) == 0) {
    classified_frames_ = profile.stacks.frame_count();
    next_classification_ = chunk.end_ns() + kClassificationPeriod;
    find_own_code(profile, {});
    find_user_phases(profile);
  }
}

void JobTriggers::follow_processes(Alarms& alarms) {
  const profile::Profile& profile = loader_->profile();
  std::map<std::size_t, std::vector<std::uint32_t>> threads;  // By process.
  for (std::uint32_t id = 0; id < profile.timeline.spans.size(); ++id) {
    const std::size_t process = profile.threads[id].process;
    if (!profile.timeline.spans[id].empty() &&
        process < profile.processes.size()) {
      threads[process].push_back(id);
    }
  }
  const ChunkProfile loaded(profile, origin_);
  std::map<int, std::size_t> living;
  for (const auto& [process, own] : threads) {
    const profile::Process& record = profile.processes[process];
    living[record.pid] = process;
    if (process == 0) is_rank_ |= record.rank.has_value();
  }
  for (const auto& [pid, process] : living) {
    const profile::Process& record = profile.processes[process];
    if (is_helper(record)) {
      processes_.erase(pid);
      continue;
    }
    ProcessWatch& watch = processes_[pid];
    Alarms own;
    watch.add(loaded, process, threads[process], own);
    Nanos seen = 0;
    for (const std::uint32_t id : threads[process]) {
      seen = std::max(seen, profile.timeline.spans[id].back().end);
    }
    watch.check(origin_ + seen, own);
    for (v1::Alarm& alarm : own) {
      alarm.set_pid(pid);
      if (alarm.usual_step_ns() == 0) {
        alarm.set_usual_step_ns(watch.vitals().step);
      }
      if (profile.recording.exits.contains(process)) alarm.set_is_open(false);
      if (alarm.is_open()) open_of_processes_.push_back(alarm);
      alarms.push_back(std::move(alarm));
    }
  }
  const auto is_gone = [&living](const auto& entry) {
    return !living.contains(entry.first);
  };
  for (const auto& entry : rss_bytes_) {
    if (!is_gone(entry)) continue;
    memory_.forget_process(entry.first);
    waits_.forget_process(entry.first);
  }
  std::erase_if(rss_bytes_, is_gone);
  std::erase_if(processes_, is_gone);
}

void JobTriggers::add_deaths(Alarms& alarms) {
  const profile::Profile& profile = loader_->profile();
  for (const auto& [process, exit] : profile.recording.exits) {
    if (!analysis::is_death(profile, process, exit)) continue;
    const Nanos time = origin_ + exit.time;
    alarms.push_back(alarm_of(v1::Alarm::DEATH, time, time, false));
    alarms.back().set_pid(profile.processes[process].pid);
  }
}

void JobTriggers::add_usage(const v1::Chunk& chunk) {
  const v1::Usage* tightest = nullptr;
  for (const v1::Usage& usage : chunk.usage()) {
    const auto pid = pids_.find(usage.process());
    if (pid == pids_.end()) continue;
    rss_bytes_[pid->second] = usage.rss_bytes();
    memory_.add_process(pid->second, usage.time_ns(), usage.anonymous_bytes());
    if (!usage.has_cgroup_free_bytes()) continue;
    if (ProcessWatch* watch = watch_of(pid->second)) {
      watch->vitals().cgroup_free_bytes = usage.cgroup_free_bytes();
    }
    if (tightest == nullptr ||
        usage.cgroup_free_bytes() < tightest->cgroup_free_bytes()) {
      tightest = &usage;
    }
  }
  if (tightest != nullptr) {
    memory_.add_limit({.limit = v1::Alarm::CGROUP,
                       .time = tightest->time_ns(),
                       .limit_bytes = tightest->memory_limit_bytes(),
                       .free_bytes = tightest->cgroup_free_bytes()});
  }
  if (chunk.usage().empty()) return;
  const v1::Usage& last = *chunk.usage().rbegin();
  memory_.add_limit({.time = last.time_ns(),
                     .limit_bytes = last.host_bytes(),
                     .free_bytes = last.host_free_bytes()});
}

void JobTriggers::add_gpu_readings(const v1::Chunk& chunk, Alarms& alarms) {
  std::map<int, std::uint64_t> fullest;  // By pid.
  for (const v1::DeviceReading& reading : chunk.readings()) {
    int pid = 0;
    for (const std::uint32_t id : reading.processes()) {
      if (!pids_.contains(id)) continue;
      pid = pids_[id];
      if (reading.has_memory_used()) {
        fullest[pid] = std::max(fullest[pid], reading.memory_used());
      }
    }
    // NVML lists no process on a GPU that is lost, nor one that a fault has
    // ended.
    if (pid == 0 && !gpus_.contains(reading.uuid())) continue;
    GpuState& gpu = gpus_[reading.uuid()];
    if (pid != 0) gpu.pid = pid;
    if (pid != 0 && reading.memory_total() >= reading.memory_used()) {
      memory_.add_limit({v1::Alarm::GPU, reading.uuid(), pid, reading.time_ns(),
                         reading.memory_total(),
                         reading.memory_total() - reading.memory_used()});
    }
    const std::uint64_t errors = reading.uncorrected_ecc_errors();
    const bool has_failed =
        (reading.lost() && !gpu.is_lost) ||
        errors > gpu.uncorrected_ecc_errors.value_or(errors) ||
        std::ranges::count(reading.xids(), kXidOfCleanUp) < reading.xids_size();
    gpu.is_lost = reading.lost();
    if (reading.has_uncorrected_ecc_errors()) {
      gpu.uncorrected_ecc_errors = errors;
    }
    if (!has_failed) continue;
    alarms.push_back(alarm_of(v1::Alarm::GPU_ERROR, reading.time_ns(),
                              reading.time_ns(), false));
    alarms.back().set_pid(gpu.pid);
  }
  for (const auto& [pid, bytes] : fullest) {
    if (ProcessWatch* watch = watch_of(pid)) {
      watch->vitals().gpu_used_bytes = bytes;
    }
  }
}

Alarms JobTriggers::add(const v1::Chunk& chunk) {
  load(chunk);
  Alarms alarms;
  add_usage(chunk);
  add_gpu_readings(chunk, alarms);
  add_deaths(alarms);
  Nanos training_since = kNever;
  for (const auto& [pid, watch] : processes_) {
    training_since = std::min(training_since, watch.training_since());
  }
  memory_.check(chunk.end_ns(), training_since, alarms);
  // A chunk without ticks, as when the budget puts them off, shows no process.
  if (!chunk.samples().weight_ns().empty() || chunk.has_end()) {
    open_of_processes_.clear();
    follow_processes(alarms);
  } else {
    std::ranges::copy(open_of_processes_, std::back_inserter(alarms));
  }
  for (v1::Alarm& alarm : alarms) {
    const ProcessWatch* watch = watch_of(alarm.pid());
    alarm.set_tid(watch == nullptr ? alarm.pid() : watch->tid());
  }
  for (const v1::WaitSurvey& survey : chunk.wait_surveys()) waits_.add(survey);
  waits_.check(chunk.end_ns(), alarms);
  return alarms;
}

void JobTriggers::add_vitals(JobVitals& vitals) {
  for (const auto& [pid, bytes] : rss_bytes_) {
    vitals.rss_bytes += bytes;
    ProcessWatch* watch = watch_of(pid);
    if (watch != nullptr && watch->is_of_interest()) {
      vitals.processes.emplace_back(watch->vitals()).rss_bytes = bytes;
    }
  }
}

}  // namespace gpuprof::incidents
