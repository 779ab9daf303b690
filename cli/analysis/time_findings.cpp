#include <set>

#include "cli/analysis/explanations.h"
#include "cli/analysis/family.h"
#include "cli/analysis/findings.h"

namespace gpuprof::analysis {
namespace {

// The share of the time that makes a cause worth telling. Zero if it never is.
constexpr double least_share(Cause cause) {
  switch (cause) {
    case Cause::kGc:
    case Cause::kSync:
      return 0.10;
    case Cause::kDataLoader:
    case Cause::kGil:
    case Cause::kCompile:
    case Cause::kLaunch:
    case Cause::kPython:
      return 0.15;
    default:
      return 0;
  }
}

constexpr Nanos kLeastLoss = 5 * kMillisecond;
constexpr Nanos kLeastSamples = 10;

// By the samples that were taken, which may be far fewer than were asked for.
Nanos least_loss(const Profile& profile, std::size_t process, Nanos window) {
  const Capture& capture = profile.captures[profile.processes[process].capture];
  if (capture.is_trace) return kLeastLoss;
  return std::max(
      kLeastLoss,
      kLeastSamples * window / std::max<Nanos>(1, std::ssize(capture.ticks)));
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
    const bool is_measured =
        loss.cause == Cause::kSync || loss.cause == Cause::kLaunch;
    if (share > 0 && loss.time >= (is_measured ? kLeastLoss : least) &&
        to_seconds(loss.time) >= share * to_seconds(loss.whole)) {
      losses.push_back(std::move(loss));
    }
  }
  return losses;
}

// The thread that makes the steps, or the main one. Where that only waits for
// others, as in a server, all of them.
std::vector<std::uint32_t> leading_threads(const Evidence& evidence,
                                           const Diagnosis& diagnosis,
                                           std::size_t process) {
  const Profile& profile = evidence.profile();
  for (const Steps& steps : diagnosis.steps) {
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

}  // namespace

std::vector<Finding> time_findings(const Evidence& evidence,
                                   const Diagnosis& diagnosis) {
  const Profile& profile = evidence.profile();
  const TimeRange& range = evidence.view().options().range;
  const Nanos window = std::min(range.to, profile.duration) - range.from;
  std::vector<Loss> losses;
  // While a GPU has work, what its host waits for costs nothing.
  std::set<std::size_t> judged_by_gpu;
  for (const IdleTime& idle : diagnosis.idle) {
    const Gpu& gpu = *idle.gpu;
    // A dropped kernel would look like a gap.
    if (profile.dropped_gpu_events > gpu.time.events / 100) continue;
    std::ranges::move(
        losses_in(
            idle.charges,
            {.whole = gpu.time.span, .process = gpu.process, .idle = &idle},
            least_loss(profile, gpu.process, window)),
        std::back_inserter(losses));
    if (gpu.time.span >= window / 2) judged_by_gpu.insert(gpu.process);
  }
  for (std::size_t process = 0; process < profile.processes.size(); ++process) {
    const Process& record = profile.processes[process];
    if (judged_by_gpu.contains(process) || is_helper(record) ||
        !evidence.view().is_selected(record)) {
      continue;
    }
    for (const std::uint32_t thread :
         leading_threads(evidence, diagnosis, process)) {
      const auto spans = evidence.spans(thread);
      if (spans.empty()) continue;
      Charges charges;
      evidence.charge(thread, spans.front().start, spans.back().end, charges);
      std::ranges::move(
          losses_in(charges,
                    {.whole = std::max(window,
                                       spans.back().end - spans.front().start),
                     .process = process,
                     .thread = &profile.threads[thread]},
                    least_loss(profile, process, window)),
          std::back_inserter(losses));
    }
  }

  std::vector<Finding> findings;
  for (const Loss& loss : losses) {
    auto explanation = explain(loss, evidence, diagnosis.compiles);
    if (!explanation) continue;
    const Frame* place = explanation->place;
    findings.push_back(
        {std::string(name_of(loss.cause)), place == nullptr ? "" : place->file,
         place == nullptr ? 0 : place->line, &profile.processes[loss.process],
         std::move(explanation->text), 0, loss.time});
  }
  return findings;
}

}  // namespace gpuprof::analysis
