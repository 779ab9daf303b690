#include "cli/commands/targets.h"

#include "lib/report/words/words.h"

namespace gpuprof::cli {

v1::Targets targets_of(const Arguments& arguments) {
  const bool selects = arguments.all || !arguments.job_ids.empty();
  if (arguments.pids.empty() ? !selects : arguments.all) {
    throw Error(ErrorCode::kUsage,
                arguments.all ? "--pid and --all exclude each other"
                              : "no target was given",
                "pass --pid PID, --job-id ID or --all; `gpuprof ps` lists "
                "Python processes");
  }
  v1::Targets targets;
  targets.mutable_pids()->Add(arguments.pids.begin(), arguments.pids.end());
  targets.mutable_job_ids()->Add(arguments.job_ids.begin(),
                                 arguments.job_ids.end());
  targets.set_all(arguments.all);
  targets.set_no_subprocesses(arguments.no_subprocesses);
  return targets;
}

std::string subject_of(const v1::Targets& targets) {
  if (!targets.pids().empty()) return std::to_string(targets.pids(0));
  if (targets.job_ids().empty()) return "all";
  std::string name = "job-" + targets.job_ids(0).substr(0, 64);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return name;
}

int report_failures(const Daemons& daemons) {
  const std::vector<v1::Notice> failures = daemons.failures();
  if (!daemons.has_survivor()) throw as_one_error(failures);
  for (const v1::Notice& failure : failures) {
    report::print_warnings({{failure.text(), failure.fix()}});
  }
  return failures.empty() ? kDone : kPartial;
}

}  // namespace gpuprof::cli
