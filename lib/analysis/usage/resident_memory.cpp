#include "lib/analysis/usage/resident_memory.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "lib/analysis/usage/growth.h"
#include "lib/profile/family.h"

namespace gpuprof::analysis {
namespace {

// Of all the forks of one process together.
constexpr std::uint64_t kMinCopiedBytes = 32 << 20;
constexpr std::uint64_t kMinNotedGrowth = 32 << 20;
constexpr std::uint64_t kMinSamplesOfCopying = 10;
// The least that faults with their copies take: a microsecond for 4 KiB.
constexpr double kSecondsToCopyByte = 1e-6 / 4096;

// Where the forks ran Python code.
struct InterpreterTime {
  std::map<const Frame*, double> by_line;  // In seconds on a CPU.
  double all = 0;
  double collecting = 0;
  std::uint64_t samples = 0;
};

InterpreterTime interpreter_time(const Evidence& evidence,
                                 const std::vector<std::size_t>& forks) {
  const Profile& profile = evidence.profile();
  InterpreterTime time;
  for (const Cell& cell : profile.cells) {
    const std::size_t process = profile.threads[cell.thread].process;
    const State& state = profile.states[cell.state];
    if (state.activity != Activity::kRunning || !state.holds_gil ||
        !std::ranges::binary_search(forks, process)) {
      continue;
    }
    const Usage& usage = profile.processes[process].usage;
    const double cpu = to_seconds(usage.cpu().value_or(0));
    const double wanted = cpu + to_seconds(usage.queued().value_or(0));
    if (wanted == 0) continue;
    const double seconds =
        to_seconds(static_cast<Nanos>(cell.time_ns)) * cpu / wanted;
    const StackFacts& facts = evidence.facts(cell.stack);
    if (facts.cause == Cause::kGc) {
      time.collecting += seconds;
    } else if (facts.in_worker_loop && facts.loader != LoaderPart::kFetching) {
      continue;  // It hands a batch over.
    } else if (facts.place_is_own) {
      time.by_line[facts.place] += seconds;
    }
    time.all += seconds;
    time.samples += cell.samples;
  }
  return time;
}

// Samples do not see faults, but they see the time that faults take. So a line
// is told if it has most of the time, and copying explains much of that.
const Frame* copying_line(const InterpreterTime& time, std::uint64_t bytes) {
  if (time.by_line.empty() || time.samples < kMinSamplesOfCopying) {
    return nullptr;
  }
  const auto [line, seconds] = largest(time.by_line);
  const double copying = static_cast<double>(bytes) * kSecondsToCopyByte;
  return seconds >= time.all / 2 && copying >= seconds / 20 ? line : nullptr;
}

std::optional<Finding> copy_on_write(const Evidence& evidence,
                                     const std::vector<std::size_t>& siblings) {
  const Profile& profile = evidence.profile();
  CopyOnWrite details;
  std::vector<std::size_t> copying;
  std::uint64_t bytes = 0;
  for (const std::size_t index : siblings) {
    const Usage& usage = profile.processes[index].usage;
    const std::optional<Growth> growth =
        copied_growth(profile, profile.processes[index]);
    if (!growth) {
      details.uncounted += !has_enough_page_counts(usage);
      continue;
    }
    copying.push_back(index);
    bytes += growth->bytes;
    details.duration = std::max(details.duration, growth->duration);
    const PageCount& last = usage.page_counts.back();
    details.still_shared +=
        last.rss_bytes - std::min(last.rss_bytes, last.private_bytes);
  }
  if (bytes < kMinCopiedBytes) return std::nullopt;

  const Process& first = profile.processes[copying.front()];
  const Process* parent = parent_of(profile, first);
  const View& view = evidence.view();
  const Process* process =
      parent != nullptr && view.is_selected(*parent) ? parent : &first;
  if (!view.is_selected(*process)) return std::nullopt;

  const InterpreterTime time = interpreter_time(evidence, copying);
  details.processes = copying.size();
  details.still_shared /= copying.size();
  details.are_loader_workers = first.role == capture::kDataLoaderWorker;
  details.by_collector =
      time.samples >= kMinSamplesOfCopying && time.collecting > time.all / 3;
  const Frame* line = copying_line(time, bytes);
  // A line belongs to the process that ran it, or to that one's DataLoader.
  const bool is_of_fork = line != nullptr && !details.are_loader_workers;
  return Finding{details, line, is_of_fork ? &first : process, bytes};
}

bool is_starting_up(const Evidence& evidence, std::size_t process) {
  Nanos starting = 0;
  for (const std::uint32_t thread : evidence.threads(process)) {
    for (const Span& span : evidence.spans(thread)) {
      const Cause cause = evidence.facts(span).cause;
      if (cause == Cause::kImport || cause == Cause::kCompile) {
        starting += span.end - span.start;
      }
    }
  }
  return starting > evidence.profile().processes[process].usage.duration() / 4;
}

// Of the process that grew most.
std::optional<Withheld> unexplained_growth(const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  std::optional<Withheld> note;
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const Process& process = profile.processes[i];
    const std::optional<Growth> growth = resident_growth(process.usage);
    if (!growth || growth->bytes < (note ? note->count : kMinNotedGrowth) ||
        profile.captures[process.capture].has_allocations ||
        !evidence.view().is_selected(process) || is_starting_up(evidence, i)) {
      continue;
    }
    note = {Withheld::Reason::kNoAllocations, &process, growth->bytes};
  }
  return note;
}

}  // namespace

Detected resident_memory_findings(const Evidence& evidence) {
  const Profile& profile = evidence.profile();
  // By capture and parent.
  std::map<std::pair<std::size_t, int>, std::vector<std::size_t>> forks;
  for (std::size_t i = 0; i < profile.processes.size(); ++i) {
    const Process& process = profile.processes[i];
    if (process.usage.forked_at) {
      forks[{process.capture, process.parent_pid}].push_back(i);
    }
  }
  std::vector<Finding> found;
  for (const auto& [parent, siblings] : forks) {
    if (auto finding = copy_on_write(evidence, siblings)) {
      found.push_back(std::move(*finding));
    }
  }

  Detected detected;
  if (!found.empty()) {
    // The ranks of a job have the same dataset, so the worst stands for all.
    detected.findings = {std::ranges::max(found, {}, &Finding::bytes)};
    detected.findings.front().other_processes = found.size() - 1;
  }
  if (const auto note = unexplained_growth(evidence)) {
    detected.withheld.push_back(*note);
  }
  return detected;
}

}  // namespace gpuprof::analysis
