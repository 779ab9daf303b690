#pragma once

#include <span>

#include "daemon/incidents/triggers/slowdown_trigger.h"
#include "daemon/incidents/triggers/stall_trigger.h"
#include "daemon/incidents/triggers/standstill_trigger.h"
#include "daemon/incidents/watch/vitals.h"
#include "lib/analysis/evidence/stack_facts.h"
#include "lib/analysis/evidence/waits.h"

namespace gpuprof::incidents {

// A profile whose spans and counts of steps are those of one chunk.
struct ChunkProfile {
  ChunkProfile(const profile::Profile& loaded, Nanos start)
      : profile(loaded),
        origin(start),
        facts(analysis::facts_of(loaded.stacks)),
        waits(analysis::waits_of(loaded.stacks)) {}

  const profile::Profile& profile;
  Nanos origin;  // Of the profile's times, on the ring's clock.
  profile::StackFold<analysis::StackFacts> facts;
  profile::StackFold<analysis::Wait> waits;
};

// Follows the progress of one process that is no helper.
class ProcessWatch {
 public:
  // `threads` are its own that have samples in the chunk.
  void add(const ChunkProfile& chunk, std::size_t process,
           std::span<const std::uint32_t> threads, Alarms& alarms);
  // It leaves the alarms' pids to the caller.
  void check(Nanos time, Alarms& alarms);

  int tid() const { return tid_; }
  bool is_of_interest() const { return leads_job_ || stall_.trains(); }
  // Never, if it does not train.
  Nanos training_since() const { return training_since_; }
  ProcessVitals& vitals() { return vitals_; }

 private:
  using Signs = std::vector<std::pair<Nanos, StallTrigger::Sign>>;

  std::optional<std::uint32_t> find_driver(
      const ChunkProfile& chunk, std::span<const std::uint32_t> threads);
  void add_span(const ChunkProfile& chunk, const profile::Span& span,
                Signs& signs, Alarms& alarms);

  ProcessVitals vitals_;
  bool leads_job_ = false;
  int tid_ = 0;  // Of the thread that trains, or else of the main one.
  Nanos seen_training_ = 0;
  Nanos training_since_ = kNever;
  bool has_run_model_ = false;
  bool was_in_backward_ = false;
  std::uint64_t last_work_ = 0;  // The hash of a stack.
  StallTrigger stall_;
  StandstillTrigger standstill_;
  SlowdownTrigger slowdown_;
};

}  // namespace gpuprof::incidents
