#include "lib/analysis/time/losses.h"

#include "lib/analysis/time/loader_workers.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint64_t kMinRepeats = 3;
constexpr std::uint64_t kMinTinyKernels = 50;

LostTime lost_time_of(const Loss& loss) {
  return {loss.idle == nullptr ? std::nullopt : loss.idle->gpu->ordinal,
          loss.thread};
}

Finding data_loader_wait(const Loss& loss, const Evidence& evidence) {
  DataLoaderWait wait{lost_time_of(loss), loss.top(&Blame::place).first};
  if (const auto [line, time] = loss.top(&Blame::source);
      time > loss.time / 10) {
    wait.loading = DataLoaderWait::Loading::kInSameThread;
    wait.loading_time = loss.time;
    wait.at_place = time;
    return {wait, line};
  }
  const LoaderWorkers workers = loader_workers(evidence, loss.process);
  const Frame* place = wait.waits_at;
  if (workers.fetching_total > 0) {
    wait.loading = DataLoaderWait::Loading::kInWorkers;
    wait.loading_time = workers.fetching_total;
    std::tie(place, wait.at_place) = largest(workers.fetching);
  }
  if (workers.starting > workers.fetching_total / 4) {
    wait.slow_start = {workers.count, workers.starting};
  }
  return {wait, place};
}

Finding compilation(const Loss& loss, std::span<const CompileTime> compiles) {
  const Frame* place = loss.top(&Blame::place).first;
  Compilation details{lost_time_of(loss)};
  const auto time =
      std::ranges::find(compiles, loss.process, &CompileTime::process);
  if (time != compiles.end()) {
    details.phases = time->phases;
    const auto site = time->sites.find(place);
    if (site != time->sites.end() && site->second.graphs >= kMinRepeats) {
      details.recompiled_graphs = site->second.graphs;
    }
  }
  return {details, place};
}

std::optional<Finding> gil_wait(const Loss& loss) {
  const auto [line, time] = loss.top(&Blame::source);
  // With no holder to be seen, the thread was waiting for a CPU.
  if (time < loss.time / 10) return std::nullopt;
  Loss of_line = loss;
  std::erase_if(of_line.charges, [line = line](const auto& entry) {
    return entry.first.source != line;
  });
  return Finding{GilWait{lost_time_of(loss), loss.top(&Blame::place).first,
                         of_line.top(&Blame::holder).first, time},
                 line};
}

Finding garbage_collection(const Loss& loss) {
  const auto [collector, time] = loss.top(&Blame::holder);
  return {GarbageCollection{lost_time_of(loss),
                            time > loss.time / 2 ? collector : nullptr},
          loss.top(&Blame::culprit).first};
}

std::optional<Finding> frequent_sync(const Loss& loss) {
  if (loss.count() < kMinRepeats) return std::nullopt;
  const Frame* line = loss.top(&Blame::place).first;
  const auto at_line = loss.idle->counts.find({Cause::kSync, line});
  return Finding{
      FrequentSync{lost_time_of(loss), at_line == loss.idle->counts.end()
                                           ? loss.count()
                                           : at_line->second},
      line};
}

std::optional<Finding> tiny_kernels(const Loss& loss) {
  if (loss.count() < kMinTinyKernels) return std::nullopt;
  const auto [line, time] = loss.top(&Blame::place);
  return Finding{
      TinyKernels{lost_time_of(loss), loss.count(), loss.idle->tiny_work, time},
      line};
}

std::optional<Finding> slow_host_code(const Loss& loss) {
  const Frame* line = loss.top(&Blame::place).first;
  if (line == nullptr) return std::nullopt;
  return Finding{SlowHostCode{lost_time_of(loss)}, line};
}

std::optional<Finding> detect(const Loss& loss, const Evidence& evidence,
                              std::span<const CompileTime> compiles) {
  switch (loss.cause) {
    case Cause::kDataLoader:
      return data_loader_wait(loss, evidence);
    case Cause::kGil:
      return gil_wait(loss);
    case Cause::kGc:
      return garbage_collection(loss);
    case Cause::kCompile:
      return compilation(loss, compiles);
    case Cause::kSync:
      return frequent_sync(loss);
    case Cause::kLaunch:
      return tiny_kernels(loss);
    case Cause::kPython:
      return slow_host_code(loss);
    case Cause::kImport:
    case Cause::kGpuWait:
    case Cause::kQueued:
    case Cause::kUnknown:
      break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> finding_of(const Loss& loss, const Evidence& evidence,
                                  std::span<const CompileTime> compiles) {
  std::optional<Finding> finding = detect(loss, evidence, compiles);
  if (finding) {
    finding->process = &evidence.profile().processes[loss.process];
    finding->lost = loss.time;
    finding->whole = loss.whole;
  }
  return finding;
}

}  // namespace gpuprof::analysis
