#include "lib/profile/chunks/wait_loader.h"

#include <algorithm>

#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

// A hang lasts to the end, but a job that is interrupted takes seconds to exit.
constexpr std::size_t kSurveysKept = 4;

using ThreadRecord = v1::WaitSurvey::Thread;
static_assert(static_cast<int>(Awaited::kNativeCode) ==
              ThreadRecord::Awaited_MAX);
static_assert(static_cast<int>(SurveyedThread::Scope::kProcesses) ==
              ThreadRecord::Scope_MAX);

SurveyedThread to_surveyed_thread(const ThreadRecord& record,
                                  Producer& producer, Profile& profile) {
  SurveyedThread thread{
      .tid = record.tid(),
      .wakers = {record.wakers().begin(), record.wakers().end()},
      .asleep = std::clamp<Nanos>(record.asleep_ns(), 0, kLongestTime),
      .lock = record.lock(),
      .holder_depth = record.holder_depth(),
      .is_native = record.native(),
      .is_background = record.background(),
      .never_reads = record.never_reads(),
      .in_pool = record.in_pool()};
  if (record.id() != 0) thread.thread = producer.thread(record.id(), profile);
  // A wait of a kind that only a later release knows is one that may end.
  if (ThreadRecord::Awaited_IsValid(record.awaited()) &&
      ThreadRecord::Scope_IsValid(record.scope())) {
    thread.awaited = static_cast<Awaited>(record.awaited());
    thread.scope = static_cast<SurveyedThread::Scope>(record.scope());
  }
  return thread;
}

}  // namespace

void add_wait_surveys(const v1::Chunk& chunk, TimeRange range,
                      Producer& producer, Profile& profile) {
  for (const v1::WaitSurvey& record : chunk.wait_surveys()) {
    const Nanos time = bounded(producer.since_start(record.time_ns()));
    // A capture that was cut to some steps still has the surveys after them.
    if (record.time_ns() < chunk.begin_ns() ||
        record.time_ns() > chunk.end_ns() || time < range.from ||
        time >= range.to) {
      continue;
    }
    WaitSurvey survey{time};
    survey.processes.reserve(record.processes_size());
    for (const v1::WaitSurvey::Process& process : record.processes()) {
      survey.processes.push_back({process.pid(), process.parent_pid(),
                                  process.name(), process.forked(),
                                  process.handles_signals()});
      std::vector<SurveyedThread>& threads = survey.processes.back().threads;
      threads.reserve(process.threads_size());
      for (const ThreadRecord& thread : process.threads()) {
        threads.push_back(to_surveyed_thread(thread, producer, profile));
      }
    }
    auto& kept = profile.captures[producer.capture()].wait_surveys;
    if (kept.size() == kSurveysKept) kept.erase(kept.begin());
    kept.push_back(std::move(survey));
  }
}

}  // namespace gpuprof::profile
