#include "lib/profile/chunks/distributed/collective_loader.h"

#include <algorithm>

#include "lib/capture/rank_runs.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile {

std::uint32_t CollectiveLoader::add_type(const v1::EventType& record,
                                         const Producer& producer) {
  return types_
      .try_emplace({frameworks::operation_of(producer.string(record.name())),
                    producer.string(record.group()),
                    producer.string(record.group_description()),
                    producer.string(record.dtype()), record.peer(),
                    record.has_kernels()},
                   types_.size())
      .first->second;
}

void CollectiveLoader::add_call(std::size_t process, std::uint32_t type,
                                StackId stack, const capture::Event& event,
                                Nanos start, Profile& profile) {
  Distributed& all = profile.distributed;
  const auto [entry, added] = cells_.try_emplace(
      {static_cast<std::uint32_t>(process), event.tid, stack, type},
      all.cells.size());
  if (added) all.cells.emplace_back();
  all.collectives.push_back(
      {.start = start,
       .duration = std::max<Nanos>(0, bounded(event.duration)),
       .bytes = event.amount,
       .sequence = static_cast<std::uint32_t>(event.id),
       .cell = entry->second});
}

void CollectiveLoader::add_work(std::size_t process,
                                const capture::Event& event, Nanos called) {
  const Nanos length = std::max<Nanos>(0, bounded(event.duration));
  work_[{process, event.tid}].push_back(
      {called, called + std::clamp<Nanos>(bounded(event.amount), 0, length),
       called + length});
}

void CollectiveLoader::add_groups(const v1::Chunk& chunk, Producer& producer,
                                  Profile& profile) {
  constexpr std::size_t kMaxGroupsOfProcess = 1024;
  for (const v1::ProcessGroups& record : chunk.process_groups()) {
    std::vector<std::uint32_t>& own =
        profile.distributed
            .memberships[producer.process(record.process(), profile)];
    for (const v1::ProcessGroups::Group& group : record.groups()) {
      if (own.size() == kMaxGroupsOfProcess) break;
      const auto [entry, added] =
          groups_.try_emplace(group.SerializeAsString());
      if (added) {
        entry->second = profile.distributed.intern(
            group.name(),
            capture::from_rank_runs(
                {group.rank_runs().data(),
                 static_cast<std::size_t>(group.rank_runs_size())}));
      }
      if (std::ranges::count(own, entry->second) == 0) {
        own.push_back(entry->second);
      }
    }
  }
}

void CollectiveLoader::add_histories(const v1::Chunk& chunk, Producer& producer,
                                     Profile& profile) {
  for (const v1::CollectiveHistory& record : chunk.collective_histories()) {
    const std::size_t process = producer.process(record.process(), profile);
    CollectiveHistory history{
        v1::CollectiveHistory::Status_IsValid(record.status())
            ? static_cast<CollectiveHistory::Status>(record.status())
            : CollectiveHistory::Status::kNotFound};
    for (const v1::CollectiveHistory::Call& call : record.calls()) {
      history.calls.push_back(
          {frameworks::operation_of(call.name()),
           call.name().substr(0, call.name().find(':')),
           profile.distributed.group_of(process, call.group(),
                                        call.group_description()),
           call.inputs(), call.outputs(), producer.stack(call.stack())});
    }
    for (int i = 0; i < record.call_size(); ++i) {
      history.entries.push_back(
          {record.call(i), record.finished(i), record.sequence(i),
           std::max<Nanos>(0, bounded(record.age_us(i) * kMicrosecond))});
    }
    profile.distributed.histories[process] = std::move(history);
  }
}

void CollectiveLoader::finish(Profile& profile,
                              const FindThread& find_thread) && {
  Distributed& all = profile.distributed;
  std::vector<const Type*> types(types_.size());
  for (const auto& [type, index] : types_) types[index] = &type;
  for (auto& [thread, list] : work_) std::ranges::sort(list, {}, &Work::called);

  std::vector<std::span<const Work>> work_of_cells(all.cells.size());
  for (const auto& [key, index] : cells_) {
    const Type& type = *types[key.type];
    all.cells[index] = {
        .thread = find_thread(key.process, key.tid),
        .stack = key.stack,
        .operation = type.operation,
        .group = all.group_of(key.process, type.group, type.group_description),
        .dtype = type.dtype,
        .peer = type.peer == 0 ? std::nullopt
                               : std::optional(static_cast<int>(type.peer - 1)),
        .has_kernels = type.has_kernels};
    work_of_cells[index] = work_[{key.process, key.tid}];
  }

  // Gloo does some collectives as several of its own.
  for (Collective& collective : all.collectives) {
    const std::span<const Work> list = work_of_cells[collective.cell];
    auto work =
        std::ranges::lower_bound(list, collective.start, {}, &Work::called);
    if (work == list.end() || work->called != collective.start) continue;
    Work whole = *work;
    for (; work != list.end() && work->called == whole.called; ++work) {
      whole = {whole.called, std::min(whole.start, work->start),
               std::max(whole.end, work->end)};
    }
    collective.start = whole.start;
    collective.duration = whole.end - whole.start;
    collective.timing = Collective::Timing::kOfWork;
  }
}

}  // namespace gpuprof::profile
