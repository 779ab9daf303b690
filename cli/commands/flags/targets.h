// Flags that choose processes.
#pragma once

#include <string>
#include <vector>

#include "cli/commands/parser/parser.h"
#include "proto/control.pb.h"

namespace gpuprof::cli {

struct TargetFlags {
  std::vector<int> pids;
  std::vector<std::string> job_ids;
  bool all = false;

  void declare(FlagSet& set);

  bool empty() const { return pids.empty() && job_ids.empty() && !all; }

  // Throws Error if the flags name no target, or contradict each other.
  v1::Targets to_proto(bool no_subprocesses) const;
};

void declare_pids(FlagSet& set, const std::string& help,
                  std::vector<int>& pids);
void declare_no_subprocesses(FlagSet& set, bool& no_subprocesses);

// How the generated file name of a capture of these begins.
std::string name_prefix_of(const v1::Targets& targets);

}  // namespace gpuprof::cli
