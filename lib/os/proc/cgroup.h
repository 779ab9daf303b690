// What a process's cgroups, of version 1 or 2, allow it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "lib/os/clock.h"

namespace gpuprof::os {

inline constexpr std::string_view kCgroupRoot = "/sys/fs/cgroup";

struct CgroupFolder {
  std::string path;
  std::size_t mount_length = 0;  // Of the part that is the hierarchy's top.
};

// In these functions, `cgroups` is Process::cgroups().

// Of the version 1 hierarchy that has `controller`, or if that is empty, of
// version 2. Empty if there is none, or it is outside our cgroup namespace.
std::optional<CgroupFolder> find_cgroup(std::string_view cgroups,
                                        std::string_view controller,
                                        std::string_view root = kCgroupRoot);

// Each limit is the tightest among a cgroup and its ancestors.
struct CgroupLimits {
  std::optional<double> cpu_quota = {};  // In CPUs.
  std::uint64_t quota_owner = 0;  // The inode of the cgroup that sets it.
  std::optional<std::uint64_t> memory_bytes = {};
  // The least that any limit leaves, if the page cache made room.
  std::optional<std::uint64_t> free_bytes = {};
  // How long each of those with a quota has been throttled, by folder. The
  // kernel adds this up over the CPUs. Unset if the cgroup cannot be seen.
  std::optional<std::map<std::string, Nanos>> throttled = {};
};

CgroupLimits read_cgroup_limits(std::string_view cgroups,
                                std::string_view root = kCgroupRoot);

// How many of a cgroup's processes the kernel has killed for memory.
struct OomKills {
  std::string folder =
      {};  // Of the nearest cgroup that counts them, if any does.
  std::uint64_t count = 0;
};

OomKills read_oom_kills(std::string_view cgroups,
                        std::string_view root = kCgroupRoot);

}  // namespace gpuprof::os
