#include "cli/commands/flags/targets.h"

#include <algorithm>
#include <cctype>

#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

void TargetFlags::declare(FlagSet& set) {
  declare_pids(set, "The processes, separated by commas", pids);
  set.option("--job-id", "ID",
             "The processes of this job, of Slurm, PBS, LSF or torchrun",
             [this](const std::string& text) {
               if (text.empty()) {
                 throw Error(ErrorCode::kUsage, "--job-id is empty",
                             "`gpuprof ps` shows each process's job");
               }
               job_ids.push_back(text);
             });
  set.flag("--all", "Every Python process that you may profile", all);
}

v1::Targets TargetFlags::to_proto(bool no_subprocesses) const {
  if (empty() || (all && !pids.empty())) {
    throw Error(
        ErrorCode::kUsage,
        all ? "--pid and --all exclude each other" : "no target was given",
        "pass --pid PID, --job-id ID or --all; `gpuprof ps` lists "
        "Python processes");
  }
  v1::Targets targets;
  targets.mutable_pids()->Add(pids.begin(), pids.end());
  targets.mutable_job_ids()->Add(job_ids.begin(), job_ids.end());
  targets.set_all(all);
  targets.set_no_subprocesses(no_subprocesses);
  return targets;
}

void declare_pids(FlagSet& set, const std::string& help,
                  std::vector<int>& pids) {
  set.option("-p,--pid", "PID", help, [&pids](const std::string& text) {
    for (const int pid : parse_pids("--pid", text)) pids.push_back(pid);
  });
}

void declare_no_subprocesses(FlagSet& set, bool& no_subprocesses) {
  set.flag("--no-subprocesses", "Leave out child processes", no_subprocesses);
}

std::string name_prefix_of(const v1::Targets& targets) {
  if (!targets.pids().empty()) return std::to_string(targets.pids(0));
  if (targets.job_ids().empty()) return "all";
  std::string name = "job-" + targets.job_ids(0).substr(0, 64);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return name;
}

}  // namespace gpuprof::cli
