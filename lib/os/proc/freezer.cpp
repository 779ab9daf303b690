#include "lib/os/proc/freezer.h"

#include "lib/os/proc/cgroup.h"

namespace gpuprof::os {
namespace {

bool any_is_frozen(std::string_view cgroups) {
  const auto read = [cgroups](std::string_view controller, const char* name) {
    const auto folder = find_cgroup(cgroups, controller);
    return folder ? read_file(folder->path + name).value_or("") : "";
  };
  return read("freezer", "/freezer.state").starts_with("FROZEN") ||
         read("", "/cgroup.events").find("frozen 1") != std::string::npos;
}

}  // namespace

bool Freezer::is_frozen(const Process& process, Nanos time) {
  if (std::exchange(time_, time) != time) answers_.clear();
  const auto [entry, added] = answers_.try_emplace(process.cgroups());
  if (added) entry->second = any_is_frozen(entry->first);
  return entry->second;
}

}  // namespace gpuprof::os
