#include "lib/analysis/time/time_findings.h"

#include <set>

#include "lib/analysis/time/gpu/line_causes.h"
#include "lib/analysis/time/losses.h"
#include "lib/profile/family.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::analysis {
namespace {

// The share of the time that makes a cause worth telling. Zero if it never is.
constexpr double least_share(Cause cause) {
  switch (cause) {
    case Cause::kGc:
    case Cause::kSync:
    case Cause::kTransfer:
      return 0.10;
    case Cause::kDataLoader:
    case Cause::kGil:
    case Cause::kCompile:
    case Cause::kLaunch:
    case Cause::kPython:
      return 0.15;
    case Cause::kCheckpoint:  // phase_findings.h judges it, by the host's time.
    case Cause::kUnrecordedWork:
    case Cause::kImport:
    case Cause::kGpuWait:
    case Cause::kQueued:
    case Cause::kUnknown:
      break;
  }
  return 0;
}

constexpr Nanos kMinLoss = 5 * kMillisecond;
constexpr Nanos kMinSamples = 10;

// What is known of a process, in its own capture and the view's time range.
struct Coverage {
  const Capture& capture;
  Nanos window = 0;
  Nanos sampled = 0;  // Of the thread that was sampled longest.
  Nanos samples = 0;

  // What a cause must have of `whole`, by the samples that were taken.
  Nanos least_loss(Nanos whole, Nanos count) const {
    if (capture.is_trace) return kMinLoss;
    return std::max(kMinLoss, kMinSamples * whole / std::max<Nanos>(1, count));
  }
  bool has_too_few_samples() const {
    return samples > 0 && samples < kMinSamples * kMinSamples &&
           2 * static_cast<double>(capture.tick_count) <
               capture.asked_rate_hz * to_seconds(capture.duration);
  }
};

std::vector<Coverage> coverage_by_process(const View& view) {
  const Profile& profile = view.profile();
  const TimeRange& range = view.options().range;
  std::vector<Coverage> all;
  for (const Process& process : profile.processes) {
    const Capture& capture = profile.captures[process.capture];
    all.push_back({capture, std::min(range.to, capture.duration) - range.from});
  }
  std::vector<std::pair<std::uint64_t, Nanos>> by_thread(
      profile.threads.size());
  for (const Cell& cell : profile.cells) {
    auto& [time, samples] = by_thread[cell.thread];
    Coverage& coverage = all[profile.threads[cell.thread].process];
    coverage.sampled =
        std::max(coverage.sampled, bounded(time += cell.time_ns));
    coverage.samples =
        std::max(coverage.samples, samples += static_cast<Nanos>(cell.samples));
  }
  return all;
}

// The causes that cost enough, each as a copy of `blank`.
std::vector<Loss> losses_in(const Charges& charges, const Loss& blank,
                            Nanos least) {
  // Plain lines have nothing in common, so each stands alone.
  std::map<std::pair<Cause, const Frame*>, Loss> by_cause;
  for (const auto& [blame, time] : charges) {
    const bool is_plain = blame.cause == Cause::kPython;
    if (is_plain && blank.idle == nullptr) continue;
    Loss& loss =
        by_cause
            .try_emplace({blame.cause, is_plain ? blame.place : nullptr}, blank)
            .first->second;
    loss.cause = blame.cause;
    loss.charges[blame] = time;
    loss.time += time;
  }
  std::vector<Loss> losses;
  for (auto& [key, loss] : by_cause) {
    const double share = least_share(loss.cause);
    const bool is_measured = loss.cause == Cause::kSync ||
                             loss.cause == Cause::kTransfer ||
                             loss.cause == Cause::kLaunch;
    if (share > 0 && loss.time >= (is_measured ? kMinLoss : least) &&
        to_seconds(loss.time) >= share * to_seconds(loss.whole)) {
      losses.push_back(std::move(loss));
    }
  }
  return losses;
}

void note_unrecorded_work(const Profile& profile, const IdleTime& idle,
                          Detected& detected) {
  for (const Share& share : shares_of(idle.charges)) {
    if (share.cause != Cause::kUnrecordedWork ||
        share.time < idle.gpu->time.span / 2) {
      continue;
    }
    detected.withheld.push_back(
        {.reason = Withheld::Reason::kUnrecordedWork,
         .process = &profile.processes[idle.gpu->process],
         .gpu = idle.gpu,
         .place = share.place,
         .time = share.time});
  }
}

// The thread that makes the steps, or the main one. Where that only waits for
// others, as in a server, all of them.
std::vector<std::uint32_t> leading_threads(const Evidence& evidence,
                                           std::span<const Steps> all_steps,
                                           std::size_t process) {
  const Profile& profile = evidence.profile();
  for (const Steps& steps : all_steps) {
    if (profile.threads[steps.thread].process == process) return {steps.thread};
  }
  const auto threads = evidence.threads(process);
  for (const std::uint32_t thread : threads) {
    if (profile.threads[thread].tid != profile.processes[process].pid) continue;
    Nanos busy = 0;
    Nanos all = 0;
    for (const Span& span : evidence.spans(thread)) {
      const State& state = profile.states[profile.cells[span.cell].state];
      all += span.end - span.start;
      if (state.activity != Activity::kBlocked ||
          evidence.facts(span).cause != Cause::kPython) {
        busy += span.end - span.start;
      }
    }
    if (busy > all / 20) return {thread};
  }
  return {threads.begin(), threads.end()};
}

// After a bare os.fork(), no frame tells where the child's own calls begin. One
// that never leaves a call which its parent is seen to make was born in it.
bool is_inherited(const Loss& loss, const Evidence& evidence,
                  std::uint32_t thread) {
  const Profile& profile = evidence.profile();
  const Process& process = profile.processes[loss.process];
  const Process* parent = parent_of(profile, process);
  if (!process.usage.forked_at || parent == nullptr) return false;
  const Frame* entry = loss.top(&Blame::place).first;
  const auto is_in_call = [&](const Span& span) {
    const StackFacts& facts = evidence.facts(span);
    return facts.cause == loss.cause && facts.entered_from == entry;
  };
  const auto has_left_call = [&](const Span& span) {
    const StackFacts& facts = evidence.facts(span);
    return !facts.partial && facts.place != nullptr &&
           facts.cause != Cause::kGc && !is_in_call(span);
  };
  return std::ranges::none_of(evidence.spans(thread), has_left_call) &&
         std::ranges::any_of(
             evidence.threads(
                 static_cast<std::size_t>(parent - profile.processes.data())),
             [&](std::uint32_t theirs) {
               return std::ranges::any_of(evidence.spans(theirs), is_in_call);
             });
}

}  // namespace

Detected time_findings(const Evidence& evidence,
                       std::span<const IdleTime> idle_gpus,
                       std::span<const Steps> steps,
                       std::span<const CompileTime> compiles) {
  Detected detected;
  const Profile& profile = evidence.profile();
  const std::vector<Coverage> coverages = coverage_by_process(evidence.view());
  std::vector<Loss> losses;
  // While a GPU has work, what its host waits for costs nothing.
  std::set<std::size_t> judged_by_gpu;
  for (const IdleTime& idle : idle_gpus) {
    const Gpu& gpu = *idle.gpu;
    const Coverage& coverage = coverages[gpu.process];
    if (has_false_gaps(profile, gpu.process)) {
      const Process& process = profile.processes[gpu.process];
      detected.withheld.push_back(
          {.reason = coverage.capture.is_incomplete
                         ? Withheld::Reason::kIncompleteTrace
                         : Withheld::Reason::kDroppedGpuEvents,
           .process = &process,
           .count = process.dropped.gpu,
           .gpu = &gpu});
      continue;
    }
    note_unrecorded_work(profile, idle, detected);
    std::ranges::move(
        losses_in(
            merge_causes_by_line(idle),
            {.whole = gpu.time.span, .process = gpu.process, .idle = &idle},
            coverage.least_loss(coverage.window,
                                std::ssize(coverage.capture.ticks))),
        std::back_inserter(losses));
    if (gpu.time.span >= coverage.window / 2) judged_by_gpu.insert(gpu.process);
  }
  for (std::size_t process = 0; process < profile.processes.size(); ++process) {
    const Process& record = profile.processes[process];
    if (judged_by_gpu.contains(process) || is_helper(record) ||
        !evidence.view().is_selected(record)) {
      continue;
    }
    const Coverage& coverage = coverages[process];
    bool some_are_withheld = false;
    for (const std::uint32_t thread :
         leading_threads(evidence, steps, process)) {
      const auto spans = evidence.spans(thread);
      if (spans.empty()) continue;
      Charges charges;
      evidence.charge(thread, spans.front().start, spans.back().end, charges);
      // A trace knows the time between its spans: no call was recorded then.
      const Loss blank{
          .whole = coverage.capture.is_trace
                       ? std::max(coverage.window,
                                  spans.back().end - spans.front().start)
                       : coverage.sampled,
          .process = process,
          .thread = &profile.threads[thread]};
      std::vector<Loss> found =
          losses_in(charges, blank,
                    coverage.least_loss(coverage.sampled, coverage.samples));
      some_are_withheld |= coverage.has_too_few_samples() &&
                           losses_in(charges, blank, 0).size() > found.size();
      std::erase_if(found, [&](const Loss& loss) {
        return is_inherited(loss, evidence, thread);
      });
      std::ranges::move(found, std::back_inserter(losses));
    }
    if (some_are_withheld) {
      detected.withheld.push_back(
          {Withheld::Reason::kTooFewSamples, &record,
           static_cast<std::uint64_t>(coverage.samples)});
    }
  }

  for (const Loss& loss : losses) {
    if (auto finding = finding_of(loss, evidence, compiles)) {
      detected.findings.push_back(std::move(*finding));
    }
  }
  return detected;
}

}  // namespace gpuprof::analysis
