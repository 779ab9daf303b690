#include "lib/os/proc/cgroup.h"

#include <unistd.h>

#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>

namespace gpuprof::os {
namespace {

// Files as the kernel's documentation gives them.
class CgroupFiles {
 public:
  CgroupFiles() = default;
  CgroupFiles(const CgroupFiles&) = delete;
  CgroupFiles& operator=(const CgroupFiles&) = delete;
  ~CgroupFiles() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  void write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << '\n';
  }
  CgroupLimits limits(std::string_view cgroups) const {
    return read_cgroup_limits(cgroups, root_.string());
  }

 private:
  std::filesystem::path root_ = std::filesystem::temp_directory_path() /
                                ("cgroups-" + std::to_string(::getpid()));
};

}  // namespace

TEST_CASE("the limits of version 2 are the tightest among the ancestors") {
  const CgroupFiles files;
  files.write("pod/cpu.max", "75000 50000");
  files.write("pod/cpu.stat", "usage_usec 9\nnr_throttled 2\nthrottled_usec 7");
  files.write("pod/memory.max", "max");
  files.write("pod/app/cpu.max", "max 100000");
  files.write("pod/app/memory.max", "4096");
  files.write("pod/app/task/cpu.max", "400000 100000");
  files.write("pod/app/task/memory.max", "8192");
  files.write("free/cpu.max", "max 100000");

  const CgroupLimits limits = files.limits("0::/pod/app/task\n");
  CHECK(limits.cpu_quota == 1.5);
  CHECK(limits.quota_owner == files.limits("0::/pod\n").quota_owner);
  CHECK(limits.memory_bytes == 4096);
  REQUIRE(limits.throttled.value().size() == 1);
  CHECK(limits.throttled.value().begin()->second == 7 * kMicrosecond);

  CHECK_FALSE(files.limits("0::/free\n").cpu_quota);
  CHECK(files.limits("0::/free\n").throttled.value().empty());
  CHECK_FALSE(files.limits("0::/../outside\n").throttled);
}

TEST_CASE("a container sees the limits of version 1 at the top") {
  const CgroupFiles files;
  files.write("cpu/cpu.cfs_quota_us", "50000");
  files.write("cpu/cpu.cfs_period_us", "100000");
  files.write("cpu/cpu.stat", "nr_periods 3\nnr_throttled 2\nthrottled_time 7");
  files.write("cpu/inner/cpu.cfs_quota_us", "-1");
  files.write("memory/memory.limit_in_bytes", "9223372036854771712");

  const CgroupLimits limits = files.limits(
      "5:cpuset:/\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc/inner\n"
      "0::/\n");
  CHECK(limits.cpu_quota == 0.5);
  CHECK(limits.throttled.value().begin()->second == 7);
  CHECK_FALSE(limits.memory_bytes);
}

}  // namespace gpuprof::os
