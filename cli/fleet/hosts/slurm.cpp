#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "cli/fleet/hosts/hosts.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

constexpr const char* kListJobs =
    "`squeue` lists the jobs, and `squeue --steps` their steps";

// The fields of each line. `selection` must be safe in a shell.
std::vector<std::vector<std::string>> ask_squeue(const std::string& selection,
                                                 std::string_view format) {
  // The user's own defaults would narrow or change the answer.
  const std::string command = fmt::format(
      "unset SQUEUE_USERS SQUEUE_STATES SQUEUE_PARTITION SQUEUE_ACCOUNT "
      "SQUEUE_NAMES SQUEUE_QOS SQUEUE_FORMAT2; "
      "exec squeue --noheader {} --format='|{}' 2>&1",
      selection, format);
  std::string answer;
  int status = -1;
  if (FILE* pipe = ::popen(command.c_str(), "re")) {
    std::array<char, 4096> piece{};
    while (const std::size_t size =
               std::fread(piece.data(), 1, piece.size(), pipe)) {
      answer.append(piece.data(), size);
    }
    status = ::pclose(pipe);
  }
  constexpr int kNotFound = 127;
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNotFound) {
    throw Error(ErrorCode::kFailed,
                "--slurm-job needs squeue, which is not on the PATH",
                "run gpuprof on a login node, or pass --hosts and --job-id");
  }
  const auto lines = split(answer, "\n");
  if (status != 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("squeue failed: {}",
                            lines.empty() ? "it gave no reason" : lines.back()),
                kListJobs);
  }
  std::vector<std::vector<std::string>> rows;
  for (const std::string_view line : lines) {
    const auto fields = split(line, "|");
    if (line.starts_with('|')) rows.emplace_back(fields.begin(), fields.end());
  }
  return rows;
}

}  // namespace

SlurmJob find_slurm_job(const std::string& id) {
  const std::string job = id.substr(0, id.find('.'));
  const std::string step = id.substr(job.size());
  if (job.empty() || job.find_first_not_of("0123456789_+") != job.npos ||
      step == "." ||
      step.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz", 1) !=
          step.npos) {
    throw Error(ErrorCode::kUsage, fmt::format("'{}' is no Slurm job id", id),
                "give a job (123), an array's task (123_4) or a step (123.0)");
  }
  SlurmJob found;
  std::string state = "unknown to Slurm";
  for (const auto& row : ask_squeue("--states=all --jobs=" + job, "%A|%T|%N")) {
    if (row.size() >= 2) state = row[1];
    if (row.size() != 3 ||
        (state != "RUNNING" && state != "SUSPENDED" && state != "COMPLETING")) {
      continue;
    }
    std::string nodes = row[2];
    if (!step.empty()) {
      if (!parse_integer<std::uint64_t>(row[0])) continue;
      const auto steps = ask_squeue("--steps=" + row[0] + step, "%N");
      state = "not running";
      if (steps.empty() || steps.front().empty()) continue;
      nodes = steps.front().front();
    }
    std::ranges::move(parse_hosts(nodes), std::back_inserter(found.hosts));
    // The last task of an array has the array's own id, which would select all.
    const bool is_task = job.find('_') != job.npos;
    found.job_ids.push_back((is_task && step.empty() ? job : row[0]) + step);
  }
  if (found.hosts.empty()) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("the Slurm job {} is {}", id, state), kListJobs);
  }
  drop_repeats(found.hosts);
  return found;
}

}  // namespace gpuprof::cli
