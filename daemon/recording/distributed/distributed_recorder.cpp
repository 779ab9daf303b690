#include "daemon/recording/distributed/distributed_recorder.h"

#include <algorithm>

#include "daemon/distributed/flight_recorder.h"
#include "daemon/distributed/process_groups.h"
#include "lib/base/text.h"
#include "lib/capture/rank_runs.h"
#include "lib/capture/roles.h"

namespace gpuprof::recording {
namespace {

constexpr Nanos kTimeForHistories = 5 * kSecond;
// Of one process's distinct calls. So a chunk has room for those of many.
constexpr std::size_t kMaxCallBytes = 512 << 10;

}  // namespace

void DistributedRecorder::add_process(std::uint32_t process,
                                      const sampling::Program& program) {
  Process& added = processes_[process];
  added.job = std::make_unique<sampling::JobObjects>(program);
  if (added.has_collectives) read_groups(process, added);
}

void DistributedRecorder::note_events(std::uint32_t process,
                                      const v1::Events& events) {
  if (std::ranges::count(events.types(), v1::EventType::COLLECTIVE,
                         &v1::EventType::kind) == 0) {
    return;
  }
  Process& known = processes_[process];
  known.has_collectives = true;
  if (known.job) read_groups(process, known);
}

void DistributedRecorder::read_groups(std::uint32_t id, Process& process) {
  process.job->begin_round();
  const auto found =
      distributed::read_process_groups(*process.job, process.names);
  if (found.empty() || !process.job->can_be_trusted()) return;
  v1::ProcessGroups& record = *builder_.chunk().add_process_groups();
  record.set_process(id);
  for (const auto& [name, ranks] : found) {
    process.names.insert(name);
    v1::ProcessGroups::Group& group = *record.add_groups();
    group.set_name(valid_utf8(name));
    const auto runs = capture::to_rank_runs(ranks);
    group.mutable_rank_runs()->Add(runs.begin(), runs.end());
  }
  process.groups.MergeFrom(record);
}

void DistributedRecorder::repeat_groups() {
  for (const auto& [id, process] : processes_) {
    if (!process.names.empty()) {
      *builder_.chunk().add_process_groups() = process.groups;
    }
  }
}

void DistributedRecorder::add_history(const v1::Process& record) {
  const auto found = processes_.find(record.id());
  if (deadline_ == 0) deadline_ = now() + kTimeForHistories;
  // A worker has only a copy of its parent's.
  if (found == processes_.end() || !found->second.job ||
      record.role() == capture::kDataLoaderWorker || now() > deadline_) {
    return;
  }
  Process& process = found->second;
  read_groups(record.id(), process);
  if (process.names.empty()) return;

  const distributed::History history =
      distributed::read_history(*process.job, record.cuda());
  v1::CollectiveHistory written;
  written.set_process(record.id());
  written.set_status(history.status);
  std::map<std::string, int> calls;
  std::size_t bytes = 0;
  // From the newest, so that the oldest are left out if there is no room.
  for (auto one = history.collectives.rbegin();
       one != history.collectives.rend() && bytes < kMaxCallBytes; ++one) {
    v1::CollectiveHistory::Call call;
    call.set_name(valid_utf8(one->name));
    call.set_group(valid_utf8(one->group));
    call.set_group_description(valid_utf8(one->group_description));
    call.set_inputs(one->inputs);
    call.set_outputs(one->outputs);
    call.set_stack(intern_(record.id(), one->stack));
    const auto [entry, added] =
        calls.try_emplace(call.SerializeAsString(), written.calls_size());
    if (added) {
      bytes += entry->first.size();
      *written.add_calls() = std::move(call);
    }
    written.add_call(entry->second);
    written.add_sequence(one->sequence);
    written.add_finished(one->is_finished);
    written.add_age_us(one->age / kMicrosecond);
  }
  std::ranges::reverse(*written.mutable_call());
  std::ranges::reverse(*written.mutable_sequence());
  std::ranges::reverse(*written.mutable_finished());
  std::ranges::reverse(*written.mutable_age_us());
  *builder_.chunk().add_collective_histories() = std::move(written);
}

}  // namespace gpuprof::recording
