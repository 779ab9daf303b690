#include "daemon/discovery/job.h"

namespace gpuprof::discovery {

Job::Job(const Environment& environment) {
  const auto value = [&](std::string_view name) {
    const auto found = environment.find(name);
    return found == environment.end() ? std::string() : found->second;
  };
  const auto add = [this](System system, const std::string& id) {
    if (!id.empty()) ids_[system].push_back(id);
  };
  const auto add_with_step = [&](const std::string& id) {
    add(kSlurm, id);
    const std::string step = value("SLURM_STEP_ID");
    if (!id.empty() && !step.empty()) add(kSlurm, id + "." + step);
  };

  add_with_step(value("SLURM_JOB_ID"));
  if (const std::string array = value("SLURM_ARRAY_JOB_ID"); !array.empty()) {
    add_with_step(array);
    const std::string task = value("SLURM_ARRAY_TASK_ID");
    if (!task.empty()) add_with_step(array + "_" + task);
  }
  // People leave out the server's name.
  const std::string pbs = value("PBS_JOBID");
  add(kPbs, pbs);
  add(kPbs, pbs.substr(0, pbs.find('.')));
  add(kLsf, value("LSB_JOBID"));
  // "none" is torchrun's default.
  if (const std::string run = value("TORCHELASTIC_RUN_ID"); run != "none") {
    add(kTorchrun, run);
  }
}

void Job::inherit(const Job& other) {
  for (std::size_t system = 0; system < ids_.size(); ++system) {
    if (ids_[system].empty()) ids_[system] = other.ids_[system];
  }
}

std::vector<std::string> Job::ids() const {
  std::vector<std::string> all;
  if (ids_[kSlurm].empty() && ids_[kPbs].empty() && ids_[kLsf].empty()) {
    all.emplace_back(kNone);
  }
  for (const auto& own : ids_) all.insert(all.end(), own.begin(), own.end());
  return all;
}

bool Job::has_id(std::string_view id) const {
  return std::ranges::count(ids(), id) > 0;
}

std::string Job::label() const {
  for (const auto& ids : ids_) {
    if (!ids.empty()) return ids.front();
  }
  return {};
}

}  // namespace gpuprof::discovery
