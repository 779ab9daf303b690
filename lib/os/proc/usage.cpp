#include "lib/os/proc/usage.h"

#include <fmt/core.h>
#include <sched.h>

#include <array>
#include <bit>

#include "lib/base/text.h"

namespace gpuprof::os {
namespace {

std::vector<std::uint64_t> numbers_in(std::string_view text) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view word : split(text, " \n")) {
    if (const auto value = parse_integer<std::uint64_t>(word)) {
      numbers.push_back(*value);
    }
  }
  return numbers;
}

}  // namespace

std::optional<Residency> read_residency(const Process& process) {
  const auto pages =
      numbers_in(read_file("statm", process.directory()).value_or(""));
  // One that is exiting has no memory left.
  if (pages.size() < 3 || pages[0] == 0) return std::nullopt;
  const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  return Residency{pages[1] * page,
                   (pages[1] - std::min(pages[1], pages[2])) * page};
}

HostMemory read_host_memory() {
  const std::string text = read_file("/proc/meminfo").value_or("");
  const auto free_kib = number_after("MemAvailable:", text);
  if (!free_kib) return {};
  return {number_after("MemTotal:", text).value_or(0) << 10, *free_kib << 10};
}

std::optional<PageCount> count_pages(const Process& process) {
  const std::string text =
      read_file("smaps_rollup", process.directory()).value_or("");
  PageCount count;
  for (const std::string_view line : split(text, "\n")) {
    const auto kib = numbers_in(line);
    if (kib.empty()) continue;
    if (line.starts_with("Rss:")) count.rss_bytes = kib[0] << 10;
    if (line.starts_with("Private_Clean:") ||
        line.starts_with("Private_Dirty:")) {
      count.private_bytes += kib[0] << 10;
    }
  }
  return count.rss_bytes == 0 ? std::nullopt : std::optional(count);
}

CpuClock::CpuClock(pid_t pid) {
  clockid_t clock{};
  if (::clock_getcpuclockid(pid, &clock) == 0) clock_ = clock;
}

std::optional<Nanos> CpuClock::read() const {
  const Nanos time = clock_ ? now(*clock_) : 0;
  return time == 0 ? std::nullopt : std::optional(time);
}

bool CpuClock::has_moved() {
  const std::optional<Nanos> time = read();
  return std::exchange(last_, time) != time || !time;
}

std::optional<ThreadTimes> read_thread_times(const Process& process,
                                             pid_t tid) {
  const auto fields = numbers_in(
      read_file(fmt::format("task/{}/schedstat", tid), process.directory())
          .value_or(""));
  // The third counts its turns on a CPU.
  if (fields.size() < 3 || fields[2] == 0) return std::nullopt;
  return ThreadTimes{static_cast<Nanos>(fields[0]),
                     static_cast<Nanos>(fields[1])};
}

CpuSet affinity_of(pid_t tid) {
  CpuSet cpus;
  std::array<std::uint64_t, CpuSet().size() / 64> words{};
  if (::sched_getaffinity(tid, sizeof words,
                          reinterpret_cast<cpu_set_t*>(words.data())) != 0) {
    return cpus;
  }
  for (std::size_t i = 0; i < words.size(); ++i) {
    for (std::uint64_t word = words[i]; word != 0; word &= word - 1) {
      cpus.set(64 * i + std::countr_zero(word));
    }
  }
  return cpus;
}

std::map<std::size_t, Nanos> read_idle_times() {
  constexpr std::size_t kIdle = 3;
  constexpr std::size_t kIoWait = 4;
  const Nanos tick = clock_tick();
  const std::string text = read_file("/proc/stat").value_or("");
  std::map<std::size_t, Nanos> times;
  std::uint64_t all_ticks = 0;
  for (const std::string_view line : split(text, "\n")) {
    if (!line.starts_with("cpu")) break;
    const auto cpu =
        parse_integer<std::size_t>(line.substr(3, line.find(' ') - 3));
    const auto ticks = numbers_in(line);
    if (!cpu || *cpu >= CpuSet().size() || ticks.size() <= kIoWait) continue;
    times[*cpu] = static_cast<Nanos>(ticks[kIdle] + ticks[kIoWait]) * tick;
    all_ticks += ticks[0] + ticks[kIdle];
  }
  if (all_ticks == 0) times.clear();  // gVisor has only zeros there.
  return times;
}

}  // namespace gpuprof::os
