#include "daemon/agents/injection/hazards.h"

#include <fmt/core.h>

#include <set>

#include "daemon/discovery/labels.h"
#include "lib/base/text.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agents {
namespace {

std::optional<int> soft_descriptor_limit(const os::Process& process) {
  constexpr std::string_view kRow = "Max open files";
  const std::string limits =
      os::read_file("limits", process.directory()).value_or("");
  const std::size_t at = limits.find(kRow);
  if (at == limits.npos) return std::nullopt;
  const auto words =
      split(std::string_view(limits).substr(at + kRow.size()), " ");
  return words.empty() ? std::nullopt : parse_integer<int>(words.front());
}

// The first filter that covers all messages of all modules decides.
bool raises_deprecation_warnings(const cpython::Objects& objects,
                                 Address interpreter) {
  const Address filters =
      objects.attribute(objects.module(interpreter, "warnings"), "filters");
  if (objects.type_name(filters) != "list") return false;
  for (const Address filter : objects.list_items(filters)) {
    const std::vector<Address> fields = objects.tuple_items(filter);
    if (fields.size() < 4) continue;
    const std::string category = objects.name_of_type(fields[2]);
    if (category != "Warning" && category != "DeprecationWarning") continue;
    const auto action = objects.string(fields[0]);
    if (action && action->utf8 == "error") return true;
    if (objects.type_name(fields[1]) == "NoneType" &&
        objects.type_name(fields[3]) == "NoneType") {
      return false;
    }
  }
  return false;
}

std::size_t open_gpus(const os::Process& process) {
  constexpr std::string_view kDevice = "/dev/nvidia";
  std::set<std::string> devices;
  for (const int fd : os::list_numbers("fd", process.directory())) {
    const std::string path =
        os::read_link(fmt::format("fd/{}", fd), process.directory())
            .value_or("");
    if (path.starts_with(kDevice) &&
        parse_integer<int>(path.substr(kDevice.size()))) {
      devices.insert(path);
    }
  }
  return devices.size();
}

bool has_several_ranks_or_gpus(const sampling::Target& target) {
  discovery::Environment environment = discovery::current_environment(
      target.process(), target.objects(), target.interpreter());
  const std::size_t visible =
      split(environment["CUDA_VISIBLE_DEVICES"], ",").size();
  return (target.record().has_rank() && environment["WORLD_SIZE"] != "1") ||
         parse_integer<int>(environment["WORLD_SIZE"]).value_or(1) > 1 ||
         std::ranges::any_of(frameworks::kNcclThreads,
                             [&](std::string_view name) {
                               return target.threads().has_thread_named(name);
                             }) ||
         (visible > 0 ? visible : open_gpus(target.process())) > 1;
}

}  // namespace

std::optional<Error> descriptor_hazard(const sampling::Target& target) {
  const auto limit = soft_descriptor_limit(target.process());
  if (!limit) return std::nullopt;
  const auto free =
      *limit - std::ranges::count_if(
                   os::list_numbers("fd", target.process().directory()),
                   [&](int fd) { return fd < *limit; });
  if (free >= control::kFreeDescriptorsNeeded) return std::nullopt;
  return Error(
      ErrorCode::kUnavailable,
      fmt::format("only {} of its {} file descriptors are free, and the "
                  "agent could take those that it needs",
                  free, *limit),
      fmt::format("raise its limit with `prlimit --pid {} --nofile=N`, and "
                  "capture again",
                  target.process().pid()));
}

std::optional<Error> fork_hazard(const sampling::Target& target) {
  constexpr int kFirstMinorToRaise = 15;
  if (target.runtime().version.minor < kFirstMinorToRaise ||
      target.process().threads().size() > 1 ||
      !raises_deprecation_warnings(target.objects(), target.interpreter())) {
    return std::nullopt;
  }
  return Error(
      ErrorCode::kUnavailable,
      "it turns warnings into errors and has one thread, so the agent's "
      "thread would make os.fork() fail",
      "run it without `-W error`, or capture it once it uses CUDA");
}

std::optional<Error> deadlock_hazard(const sampling::Target& target) {
  const auto& endpoint = target.agent().endpoint();
  if (!endpoint ||
      endpoint->revision == control::AgentEndpoint::kNeverWaitsInLaunch ||
      !target.agent().uses_cuda() || !has_several_ranks_or_gpus(target)) {
    return std::nullopt;
  }
  return Error(ErrorCode::kUnsupported,
               "its agent is of an older gpuprof, and can deadlock a job with "
               "several ranks or GPUs as a capture ends",
               "restart the job with the agent of this gpuprof");
}

}  // namespace gpuprof::agents
