#include "daemon/sampler/labels.h"

#include <array>
#include <map>

#include "lib/base/text.h"

namespace gpuprof::sampler {
namespace {

// The most specific first: torchrun under Slurm sets both RANK and
// SLURM_PROCID.
constexpr std::array kRankVariables = {"RANK", "OMPI_COMM_WORLD_RANK",
                                       "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
constexpr std::array kJobVariables = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                      "TORCHELASTIC_RUN_ID"};

struct RoleFrame {
  std::string_view file;
  std::string_view function;
  std::string_view role;
};

constexpr auto kRoleFrames = std::to_array<RoleFrame>({
    {"torch/utils/data/_utils/worker.py", "_worker_loop", kDataLoaderWorker},
    {"torch/multiprocessing/spawn.py", "_wrap", kRank},
    {"torch/multiprocessing/spawn.py", "start_processes", kLauncher},
    {"torch/distributed/launcher/api.py", "launch_agent", kLauncher},
    {"accelerate/commands/launch.py", "launch_command", kLauncher},
    {"deepspeed/launcher/launch.py", "main", kLauncher},
});

using Environment = std::map<std::string, std::string, std::less<>>;

// os.environ has what the program set after its start, and /proc has not.
Environment read_environment(const os::Process& process,
                             const cpython::Objects& objects,
                             Address interpreter) {
  constexpr std::size_t kLongest = 256;
  constexpr std::size_t kMaxVariables = 4096;
  Environment environment;
  const Address mapping =
      objects.attribute(objects.module(interpreter, "os"), "environ");
  for (const auto& item :
       objects.dict_items(objects.attribute(mapping, "_data"))) {
    const auto key = objects.bytes(item.key, kLongest);
    const auto value = objects.bytes(item.value, kLongest);
    if (!key || !value ||
        !environment.emplace(key->bytes, value->bytes).second ||
        environment.size() == kMaxVariables) {
      break;
    }
  }
  if (!environment.empty()) return environment;
  for (const std::string& entry : process.environment()) {
    const std::size_t equals = entry.find('=');
    if (equals != entry.npos) {
      environment.emplace(entry.substr(0, equals),
                          entry.substr(equals + 1, kLongest));
    }
  }
  return environment;
}

std::string_view first_set(const Environment& environment,
                           std::span<const char* const> names) {
  for (const char* name : names) {
    const auto found = environment.find(name);
    if (found != environment.end() && !found->second.empty()) {
      return found->second;
    }
  }
  return {};
}

}  // namespace

void label_from_environment(const os::Process& process,
                            const cpython::Objects& objects,
                            Address interpreter, v1::Process& record) {
  const Environment environment =
      read_environment(process, objects, interpreter);
  if (const auto rank =
          parse_integer<int>(first_set(environment, kRankVariables));
      rank && *rank >= 0) {
    record.set_rank(*rank);
  }
  // "none" is torchrun's default.
  if (const auto job = first_set(environment, kJobVariables);
      !job.empty() && job != "none") {
    record.set_job(valid_utf8(job));
  }
}

std::string_view role_from_stack(const cpython::Stack& stack) {
  // A forked child still has its parent's frames, so the innermost one counts.
  for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend();
       ++frame) {
    for (const RoleFrame& known : kRoleFrames) {
      if (frame->code->name == known.function &&
          frame->code->file.ends_with(known.file)) {
        return known.role;
      }
    }
  }
  return {};
}

}  // namespace gpuprof::sampler
