#include "lib/os/proc/freezer.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace gpuprof::os {
namespace {

// In a container, a hierarchy may be mounted from the container's own cgroup
// down. So the path is tried without each of its leading parts as well.
std::optional<std::string> read_cgroup_file(std::string_view mount,
                                            std::string_view path,
                                            std::string_view name) {
  if (path.starts_with("/..")) return std::nullopt;  // Outside our namespace.
  for (;; path.remove_prefix(std::min(path.find('/', 1), path.size()))) {
    const std::string folder = fmt::format("{}{}", mount, path);
    if (::access(folder.c_str(), F_OK) == 0) {
      return read_file(fmt::format("{}/{}", folder, name));
    }
    if (path.empty()) return std::nullopt;
  }
}

bool any_is_frozen(std::string_view cgroups) {
  constexpr std::string_view kVersion1 = ":freezer:";
  constexpr std::string_view kVersion2 = "0::";
  for (const std::string_view line : split(cgroups, "\n")) {
    if (const std::size_t at = line.find(kVersion1); at != line.npos) {
      const auto state =
          read_cgroup_file("/sys/fs/cgroup/freezer",
                           line.substr(at + kVersion1.size()), "freezer.state");
      if (state && state->starts_with("FROZEN")) return true;
    }
    if (!line.starts_with(kVersion2)) continue;
    static const char* const mount =
        ::access("/sys/fs/cgroup/unified", F_OK) == 0 ? "/sys/fs/cgroup/unified"
                                                      : "/sys/fs/cgroup";
    const auto events =
        read_cgroup_file(mount, line.substr(kVersion2.size()), "cgroup.events");
    if (events && events->find("frozen 1") != events->npos) return true;
  }
  return false;
}

}  // namespace

bool Freezer::is_frozen(const Process& process, Nanos time) {
  if (std::exchange(time_, time) != time) answers_.clear();
  const auto [entry, added] = answers_.try_emplace(process.cgroups());
  if (added) entry->second = any_is_frozen(entry->first);
  return entry->second;
}

}  // namespace gpuprof::os
