#include "daemon/incidents/watch/process_watch.h"

#include "lib/analysis/alarms/deaths.h"
#include "lib/base/bytes.h"
#include "lib/frameworks/names.h"

namespace gpuprof::incidents {
namespace {

using analysis::Cause;
using analysis::Phase;
using profile::Activity;

// Ids change with each reset.
std::uint64_t hash_of_python(const profile::StackTree& stacks,
                             profile::StackId stack) {
  std::uint64_t hash = 0;
  for (; stack != profile::kEmptyStack; stack = stacks.caller(stack)) {
    const profile::Frame& frame = stacks.top(stack);
    if (frame.kind != profile::Frame::Kind::kPython) continue;
    hash = hash_of(hash, std::hash<std::string>()(frame.name), frame.line);
  }
  return hash;
}

}  // namespace

std::optional<std::uint32_t> ProcessWatch::find_driver(
    const ChunkProfile& chunk, std::span<const std::uint32_t> threads) {
  // Where several threads train, one stands for all for as long as it does.
  constexpr Nanos kLoyalty = 30 * kSecond;
  const profile::Profile& profile = chunk.profile;
  std::optional<std::uint32_t> driver;
  for (const std::uint32_t id : threads) {
    const profile::Thread& thread = profile.threads[id];
    if (thread.tid == tid_) driver = id;
    if (thread.tid == tid_ || !profile.processes[thread.process].pytorch ||
        thread.name.starts_with(frameworks::kAutogradThread)) {
      continue;
    }
    for (const profile::Span& span : profile.timeline.spans[id]) {
      const profile::StackId stack = profile.cells[span.cell].stack;
      if (profile.states[profile.cells[span.cell].state].activity ==
              Activity::kRunning &&
          (seen_training_ == 0 ||
           chunk.origin + span.end - seen_training_ > kLoyalty) &&
          analysis::is_training(chunk.facts[stack].phase) &&
          chunk.waits[stack].python != profile::kEmptyStack) {
        tid_ = thread.tid;
        return id;
      }
    }
  }
  return driver;
}

void ProcessWatch::add_span(const ChunkProfile& chunk,
                            const profile::Span& span, Signs& signs,
                            Alarms& alarms) {
  const profile::Profile& profile = chunk.profile;
  const profile::Cell& cell = profile.cells[span.cell];
  const profile::Process& process =
      profile.processes[profile.threads[cell.thread].process];
  const analysis::StackFacts& facts = chunk.facts[cell.stack];
  const Activity activity = profile.states[cell.state].activity;
  const Nanos duration = span.end - span.start;
  vitals_.phases[static_cast<std::size_t>(facts.phase)] += duration;
  if (activity == Activity::kGilWait) vitals_.gil_wait += duration;
  if (chunk.waits[cell.stack].holds_rank(process, activity)) {
    vitals_.rank_wait += duration;
  }
  if (facts.partial) return;

  const Nanos start = chunk.origin + span.start;
  const std::uint64_t stack = hash_of_python(profile.stacks, cell.stack);
  has_run_model_ |= facts.runs_model();
  if (analysis::is_training(facts.phase)) seen_training_ = start;
  const bool is_in_backward = facts.phase == Phase::kBackward;
  if (!std::exchange(was_in_backward_, is_in_backward) && is_in_backward) {
    last_work_ = stack;
    signs.emplace_back(start, StallTrigger::Sign::kBackward);
  } else if (facts.in_pytorch && facts.cause == Cause::kPython &&
             std::exchange(last_work_, stack) != stack) {
    signs.emplace_back(start, StallTrigger::Sign::kWork);
  }
  if (stall_.trains()) return;
  const bool blocks_event_loop =
      facts.in_event_loop && facts.callback != nullptr && !facts.awaits_work;
  standstill_.add(
      start, start + duration,
      {.stack = stack,
       // A pool's worker may well take long over one task.
       .awaits_work = !leads_job_ || facts.awaits_work ||
                      facts.cause == Cause::kImport ||
                      (facts.in_event_loop && !blocks_event_loop),
       .may_be_hung =
           blocks_event_loop || (leads_job_ && process.rank && has_run_model_)},
      alarms);
}

void ProcessWatch::add(const ChunkProfile& chunk, std::size_t process,
                       std::span<const std::uint32_t> threads, Alarms& alarms) {
  const profile::Profile& profile = chunk.profile;
  const profile::Process& record = profile.processes[process];
  vitals_.pid = record.pid;
  vitals_.rank = record.rank;
  leads_job_ = analysis::leads_job(profile, record);
  if (tid_ == 0) tid_ = record.pid;

  Signs signs;
  if (const auto driver = find_driver(chunk, threads)) {
    for (const profile::Span& span : profile.timeline.spans[*driver]) {
      add_span(chunk, span, signs, alarms);
    }
  }
  if (const auto counts = profile.recording.step_counts.find(process);
      counts != profile.recording.step_counts.end()) {
    for (const auto& [time, steps] : counts->second) {
      vitals_.steps += steps;
      slowdown_.add({chunk.origin + time, steps}, alarms);
      signs.emplace_back(chunk.origin + time, StallTrigger::Sign::kStep);
    }
  }
  std::ranges::sort(signs);
  for (const auto& [time, sign] : signs) {
    stall_.add(time, sign, alarms);
    if (stall_.trains()) training_since_ = std::min(training_since_, time);
  }
  vitals_.step = slowdown_.recent_step();
}

void ProcessWatch::check(Nanos time, Alarms& alarms) {
  if (!stall_.trains()) standstill_.check(alarms);
  stall_.check(time, alarms);
  slowdown_.check(alarms);
}

}  // namespace gpuprof::incidents
