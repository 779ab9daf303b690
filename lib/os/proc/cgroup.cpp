#include "lib/os/proc/cgroup.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "lib/base/text.h"
#include "lib/os/file.h"

namespace gpuprof::os {
namespace {

// Version 1 writes "no limit" as a number close to 2^63.
constexpr std::uint64_t kNoMemoryLimit = std::uint64_t{1} << 62;

bool is_there(const std::string& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

// A line is "ID:CONTROLLERS:PATH".
std::optional<std::string_view> cgroup_path(std::string_view cgroups,
                                            std::string_view controller) {
  for (std::string_view line : split(cgroups, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::size_t end = line.find(':');
    if (end == line.npos) continue;
    const auto names = split(line.substr(0, end), ",");
    if (controller.empty() ? names.empty()
                           : std::ranges::count(names, controller) > 0) {
      return line.substr(end + 1);
    }
  }
  return std::nullopt;
}

// The cgroup and its ancestors, from the version that has the controller.
std::vector<std::string> cgroup_lineage(std::string_view cgroups,
                                        std::string_view controller,
                                        std::string_view root) {
  const auto folder = find_cgroup(
      cgroups, cgroup_path(cgroups, controller) ? controller : "", root);
  if (!folder) return {};
  std::vector<std::string> lineage = {folder->path};
  while (lineage.back().size() > folder->mount_length) {
    lineage.push_back(lineage.back().substr(0, lineage.back().rfind('/')));
  }
  return lineage;
}

// The word at `index` in a file. "max" and "-1", for no limit, give nothing.
std::optional<std::uint64_t> number_in(const std::optional<std::string>& text,
                                       std::size_t index = 0) {
  if (!text) return std::nullopt;
  const auto words = split(*text, " \n");
  return index < words.size() ? parse_integer<std::uint64_t>(words[index])
                              : std::nullopt;
}

std::optional<double> cpu_quota_in(const std::string& folder) {
  const auto both = read_file(folder + "/cpu.max");
  const auto quota =
      number_in(both ? both : read_file(folder + "/cpu.cfs_quota_us"));
  if (!quota) return std::nullopt;
  const auto period = both
                          ? number_in(both, 1)
                          : number_in(read_file(folder + "/cpu.cfs_period_us"));
  if (!period || *period == 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

std::optional<Nanos> throttled_in(const std::string& folder) {
  const std::string text = read_file(folder + "/cpu.stat").value_or("");
  if (const auto time = number_after("throttled_time", text)) return *time;
  const auto time = number_after("throttled_usec", text);
  return time ? std::optional(*time * kMicrosecond) : std::nullopt;
}

// Without what the kernel would give up before it killed a process.
std::optional<std::uint64_t> memory_held_in(const std::string& folder) {
  auto text = read_file(folder + "/memory.current");
  const std::string prefix = text ? "" : "total_";
  if (!text) text = read_file(folder + "/memory.usage_in_bytes");
  auto held = number_in(text);
  if (!held) return std::nullopt;
  const std::string parts = read_file(folder + "/memory.stat").value_or("");
  for (const char* part :
       {"active_file", "inactive_file", "slab_reclaimable"}) {
    *held -= std::min(*held, number_after(prefix + part, parts).value_or(0));
  }
  return held;
}

}  // namespace

std::optional<CgroupFolder> find_cgroup(std::string_view cgroups,
                                        std::string_view controller,
                                        std::string_view root) {
  const auto found = cgroup_path(cgroups, controller);
  if (!found || !found->starts_with('/') || found->starts_with("/..")) {
    return std::nullopt;
  }
  std::string mount =
      fmt::format("{}/{}", root, controller.empty() ? "unified" : controller);
  if (controller.empty() && !is_there(mount)) mount = root;
  // In a container, a hierarchy may be mounted from the container's own cgroup
  // down. So the path is tried without each of its leading parts as well.
  for (std::string_view path = *found == "/" ? "" : *found;;
       path.remove_prefix(std::min(path.find('/', 1), path.size()))) {
    const std::string folder = mount + std::string(path);
    if (is_there(folder)) return CgroupFolder{folder, mount.size()};
    if (path.empty()) return std::nullopt;
  }
}

CgroupLimits read_cgroup_limits(std::string_view cgroups,
                                std::string_view root) {
  CgroupLimits limits;
  for (const std::string& folder : cgroup_lineage(cgroups, "cpu", root)) {
    if (!limits.throttled) limits.throttled.emplace();
    const auto quota = cpu_quota_in(folder);
    if (!quota) continue;
    if (const auto time = throttled_in(folder)) {
      limits.throttled->emplace(folder, *time);
    }
    struct stat status {};
    if (*quota <= limits.cpu_quota.value_or(*quota) &&
        ::stat(folder.c_str(), &status) == 0) {
      limits.cpu_quota = quota;
      limits.quota_owner = status.st_ino;
    }
  }
  for (const std::string& folder : cgroup_lineage(cgroups, "memory", root)) {
    auto text = read_file(folder + "/memory.max");
    if (!text) text = read_file(folder + "/memory.limit_in_bytes");
    const auto bytes = number_in(text);
    if (!bytes || *bytes >= kNoMemoryLimit) continue;
    limits.memory_bytes =
        std::min(*bytes, limits.memory_bytes.value_or(*bytes));
    if (const auto held = memory_held_in(folder)) {
      const std::uint64_t left = *bytes - std::min(*bytes, *held);
      limits.free_bytes = std::min(left, limits.free_bytes.value_or(left));
    }
  }
  return limits;
}

OomKills read_oom_kills(std::string_view cgroups, std::string_view root) {
  for (const std::string& folder : cgroup_lineage(cgroups, "memory", root)) {
    auto text = read_file(folder + "/memory.events");
    if (!text) text = read_file(folder + "/memory.oom_control");
    if (text) return {folder, number_after("oom_kill", *text).value_or(0)};
  }
  return {};
}

}  // namespace gpuprof::os
