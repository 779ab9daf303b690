// What is wrong with a job, from the evidence in its capture.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/ranks/ranks.h"
#include "lib/analysis/time/compile_time.h"
#include "lib/analysis/time/idle_time.h"
#include "lib/analysis/time/steps.h"

namespace gpuprof::analysis {

struct Finding {
  std::string kind;
  std::string file;  // Of the user's own code, where the stack has any.
  int line = 0;
  const Process* process = nullptr;
  std::string text;
  std::uint64_t bytes = 0;
  Nanos lost = 0;  // The time that it cost, where that is what it costs.
  bool names_ranks = false;    // So the text needs no word on whose it is.
  bool blames_process = true;  // Otherwise that is only one of the sufferers.
};

// It refers to the view's profile.
struct Diagnosis {
  std::vector<IdleTime> idle;
  std::vector<Steps> steps;
  std::vector<CompileTime> compiles;
  std::vector<Finding> findings;  // Most important first.
  std::vector<Job> jobs =
      {};  // With all their ranks, whatever the view selects.
  // Which findings the evidence was too thin for, and what would give them.
  std::vector<Notice> withheld = {};
};

Diagnosis diagnose(const View& view);

inline std::vector<Finding> findings_of(const View& view) {
  return diagnose(view).findings;
}

// The parts of diagnose().
std::vector<Finding> memory_findings(const View& view,
                                     std::vector<Notice>& withheld);
std::vector<Finding> time_findings(const Evidence& evidence,
                                   const Diagnosis& diagnosis,
                                   std::vector<Notice>& withheld);
// These two mark the ranks that they blame.
std::vector<Finding> hang_findings(const RankEvidence& evidence, Job& job);
std::vector<Finding> straggler_findings(const RankEvidence& evidence, Job& job);

}  // namespace gpuprof::analysis
