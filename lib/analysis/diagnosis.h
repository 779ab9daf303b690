// What is wrong with a job, from the evidence in its capture.
#pragma once

#include <set>
#include <vector>

#include "lib/analysis/findings/finding.h"
#include "lib/analysis/ranks/ranks.h"
#include "lib/analysis/time/compile/compiled_code.h"
#include "lib/analysis/time/compile_time.h"
#include "lib/analysis/time/gpu/idle_time.h"
#include "lib/analysis/time/phases/phase_time.h"
#include "lib/analysis/time/steps.h"

namespace gpuprof::analysis {

// It refers to the view's profile.
struct Diagnosis {
  std::vector<IdleTime> idle;
  std::vector<Steps> steps;
  std::vector<CompileTime> compiles;
  std::vector<LoopPhases> loops;
  std::vector<CompiledCode> compiled = {};
  Matching matching = {};
  std::vector<Job> jobs = {};  // With all ranks, whatever the view selects.
  std::vector<Finding> findings = {};  // Most important first.
  std::vector<Withheld> withheld = {};
  // Those that stand still for a hang, and so have no findings of time.
  std::set<const Process*> hung = {};
  AlarmVerdict alarms = {};
};

Diagnosis diagnose(const View& view);

// Keeps only the findings that an instant can show.
Diagnosis diagnose_dump(const View& view);

}  // namespace gpuprof::analysis
