#include "lib/analysis/time/losses.h"

#include "lib/analysis/time/data_loader.h"

namespace gpuprof::analysis {
namespace {

constexpr std::uint64_t kMinRepeats = 3;
constexpr std::uint64_t kMinTinyKernels = 50;

Finding compilation(const Loss& loss, std::span<const CompileTime> compiles) {
  const Frame* place = loss.top(&Blame::place).first;
  Compilation details{loss.loser()};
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

std::optional<Finding> gil_wait(const Loss& loss, const Evidence& evidence) {
  // A holder that is mostly queued for a CPU keeps the GIL through no fault of
  // its line.
  const Usage& usage = evidence.profile().processes[loss.process].usage;
  if (usage.queued().value_or(0) / 2 > usage.cpu().value_or(0)) {
    return std::nullopt;
  }
  const auto [line, time] = loss.top(&Blame::source);
  // With no holder to be seen, the thread was waiting for a CPU.
  if (time < loss.time / 10) return std::nullopt;
  Loss of_line = loss;
  std::erase_if(of_line.charges, [line = line](const auto& entry) {
    return entry.first.source != line;
  });
  return Finding{GilWait{loss.loser(), loss.top(&Blame::place).first,
                         of_line.top(&Blame::holder).first, time},
                 line};
}

Finding garbage_collection(const Loss& loss) {
  const auto [collector, time] = loss.top(&Blame::holder);
  return {GarbageCollection{loss.loser(),
                            time > loss.time / 2 ? collector : nullptr},
          loss.top(&Blame::culprit).first};
}

std::optional<Finding> frequent_sync(const Loss& loss) {
  if (loss.count() < kMinRepeats) return std::nullopt;
  const Frame* line = loss.top(&Blame::place).first;
  const auto at_line = loss.idle->counts.find({Cause::kSync, line});
  return Finding{FrequentSync{loss.loser(), at_line == loss.idle->counts.end()
                                                ? loss.count()
                                                : at_line->second},
                 line};
}

std::optional<Finding> tiny_kernels(const Loss& loss) {
  if (loss.count() < kMinTinyKernels) return std::nullopt;
  const auto [line, time] = loss.top(&Blame::place);
  return Finding{
      TinyKernels{loss.loser(), loss.count(), loss.idle->tiny_work, time},
      line};
}

std::optional<Finding> slow_host_code(const Loss& loss) {
  const Frame* line = loss.top(&Blame::place).first;
  if (line == nullptr) return std::nullopt;
  std::map<Phase, Nanos> phases;
  for (const auto& [blame, time] : loss.charges) {
    phases[blame.in_pytorch] += time;
  }
  return Finding{SlowHostCode{loss.loser(), largest(phases).first}, line};
}

std::optional<Finding> pageable_uploads(const Loss& loss) {
  const Frame* line = loss.top(&Blame::place).first;
  const auto uploads = loss.idle->uploads.find(line);
  if (uploads == loss.idle->uploads.end() ||
      uploads->second.count < kMinRepeats) {
    return std::nullopt;
  }
  return Finding{PageableUploads{loss.loser(), uploads->second.count,
                                 uploads->second.bytes},
                 line};
}

std::optional<Finding> detect(const Loss& loss, const Evidence& evidence,
                              std::span<const CompileTime> compiles) {
  switch (loss.cause) {
    case Cause::kDataLoader:
      return data_loader_wait(loss, evidence);
    case Cause::kGil:
      return gil_wait(loss, evidence);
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
    case Cause::kTransfer:
      return pageable_uploads(loss);
    case Cause::kCheckpoint:
    case Cause::kUnrecordedWork:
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
