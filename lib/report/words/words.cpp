#include "lib/report/words/words.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/frameworks/gpu_names.h"
#include "lib/os/file.h"

namespace gpuprof::report {
namespace {

using profile::Activity;

// What several processes of a host have said is told once, with all their pids.
std::vector<profile::Notice> join_alike(
    const std::vector<profile::Notice>& notices) {
  struct Group {
    std::string before;
    std::string after;
    std::string fix;
    std::vector<int> pids = {};
  };
  std::vector<Group> groups;
  std::map<std::array<std::string, 3>, std::size_t> known;
  for (const profile::Notice& notice : notices) {
    const std::string subject = fmt::format("process {}: ", notice.pid);
    const std::size_t at = notice.text.find(subject);
    if (at == std::string::npos) {
      groups.push_back({notice.text, "", notice.fix});
      continue;
    }
    const Group group{notice.text.substr(0, at),
                      notice.text.substr(at + subject.size()), notice.fix};
    const auto [entry, is_new] = known.try_emplace(
        {group.before, group.after, group.fix}, groups.size());
    if (is_new) groups.push_back(group);
    std::vector<int>& pids = groups[entry->second].pids;
    if (std::ranges::count(pids, notice.pid) == 0) pids.push_back(notice.pid);
  }
  std::vector<profile::Notice> joined;
  joined.reserve(groups.size());
  for (const auto& [before, after, fix, pids] : groups) {
    joined.push_back(
        {pids.empty() ? before
                      : fmt::format("{}{} {}: {}", before,
                                    pids.size() == 1 ? "process" : "processes",
                                    fmt::join(pids, ", "), after),
         fix});
  }
  return joined;
}

std::string doing(const profile::State& state) {
  if (state.activity == Activity::kGilWait) return "waiting for the GIL";
  if (state.syscall.empty()) {
    return std::string(analysis::name_of(state.activity));
  }
  return fmt::format("{} in {}", analysis::name_of(state.activity),
                     printable(state.syscall));
}

std::string short_kernel_name(const std::string& kernel) {
  constexpr std::size_t kLongest = 110;
  const std::string name = frameworks::without_common_namespaces(kernel);
  return printable(name.size() <= kLongest ? name
                                           : name.substr(0, kLongest) + "...");
}

std::string on_host(const profile::Process& process) {
  return process.is_remote ? " on " + printable(process.host) : "";
}

void print_with_fix(std::string_view prefix, std::string_view text,
                    std::string_view fix) {
  print_note(fmt::format("{}{}", prefix, text));
  if (!fix.empty()) print_note(fmt::format("  fix: {}", fix));
}

}  // namespace

std::string percent(std::uint64_t part, std::uint64_t whole) {
  return fmt::format("{:.1f}%", whole == 0 ? 0
                                           : 100 * static_cast<double>(part) /
                                                 static_cast<double>(whole));
}

std::string rate_text(const profile::Profile& profile) {
  const double asked = profile.rate_hz;
  const double reached = profile.reached_rate_hz();
  // Jitter moves a tick or two across the end of the window.
  const double slack =
      0.03 * asked + 3 / std::max(to_seconds(profile.duration), 1e-9);
  if (asked - reached <= slack) return fmt::format("{:g} Hz", asked);
  return fmt::format("{:.{}f} Hz ({:g} asked for)", reached,
                     reached < 10 ? 1 : 0, asked);
}

std::string counted(std::uint64_t count, std::string_view one,
                    std::string_view many) {
  if (count == 1) return fmt::format("1 {}", one);
  return many.empty() ? fmt::format("{} {}s", count, one)
                      : fmt::format("{} {}", count, many);
}

std::string short_name(const profile::Process& process) {
  if (!process.snapshot_file.empty()) return printable(process.snapshot_file);
  return process.rank
             ? fmt::format("rank {}", *process.rank)
             : fmt::format("process {}{}", process.pid, on_host(process));
}

std::string amount_text(const analysis::View& view, std::uint64_t value) {
  if (view.options().metric == analysis::Metric::kSamples) {
    return std::to_string(value);
  }
  if (is_of_memory(view.options().metric)) return bytes_text(value);
  const double seconds = to_seconds(static_cast<Nanos>(value));
  // Kernels take microseconds, and their times are measured, not sampled.
  return source_of(view.options().metric)
             ? fmt::format("{:.3f} ms", 1e3 * seconds)
             : fmt::format("{:.3f} s", seconds);
}

std::string describe_python(const profile::Frame& frame,
                            std::string_view path) {
  const std::string name = printable(
      frame.qualified_name.empty() ? frame.name : frame.qualified_name);
  return frame.jit
             ? fmt::format("{} {} ({})", name, capture::kJit, printable(path))
             : fmt::format("{} ({}:{})", name, printable(path), frame.line);
}

std::string describe(const profile::Frame& frame) {
  if (frame.kind == profile::Frame::Kind::kPython) {
    return describe_python(frame, frame.short_path());
  }
  if (frame.kind == profile::Frame::Kind::kGpu) {
    return short_kernel_name(frame.name);
  }
  std::string text = printable(analysis::label(frame));
  if (frame.kind != profile::Frame::Kind::kNative) return text;
  if (frame.address != 0) text += fmt::format(" at {:#x}", frame.address);
  if (frame.line != 0) {
    text +=
        fmt::format(" at {}:{}", printable(base_name(frame.file)), frame.line);
  }
  return frame.inlined ? text + ", inlined" : text;
}

std::string describe(const profile::State& state) {
  return doing(state) + (state.holds_gil ? ", holds the GIL" : "");
}

std::string command_line(const profile::Process& process) {
  constexpr std::size_t kLongest = 100;
  std::vector<std::string> words = process.command;
  if (!words.empty()) words.front() = std::string(base_name(words.front()));
  const std::string line = fmt::format("{}", fmt::join(words, " "));
  return printable(line.size() <= kLongest ? line
                                           : line.substr(0, kLongest) + "...");
}

std::string describe(const profile::Process& process) {
  if (!process.snapshot_file.empty()) return short_name(process);
  // One of PyTorch's traces says no more than this.
  if (process.python_version.empty()) {
    return fmt::format(
        "Process {}{}", process.pid,
        process.rank ? fmt::format(" (rank {})", *process.rank) : "");
  }
  std::string facts = "Python " + process.python_version;
  if (process.namespace_pid != process.pid) {
    facts += fmt::format(", pid {} in its namespace", process.namespace_pid);
  }
  if (!process.role.empty() && !(process.role == "rank" && process.rank)) {
    facts += ", " + process.role;
  }
  if (process.rank) facts += fmt::format(", rank {}", *process.rank);
  if (!process.job.empty()) facts += ", job " + process.job;
  return fmt::format("Process {}{}: {} ({})", process.pid, on_host(process),
                     command_line(process), printable(facts));
}

std::string describe(const profile::Thread& thread) {
  return fmt::format("Thread {} \"{}\"", thread.tid, printable(thread.name));
}

std::string describe(const std::map<profile::State, std::uint64_t>& states) {
  constexpr std::size_t kListed = 3;
  std::map<std::string, std::uint64_t> by_text;
  std::uint64_t total = 0;
  for (const auto& [state, value] : states) {
    if (state.activity != Activity::kUnknown) by_text[doing(state)] += value;
    total += value;
  }
  std::vector<std::pair<std::uint64_t, std::string>> largest;
  largest.reserve(by_text.size());
  for (const auto& [text, value] : by_text) largest.emplace_back(value, text);
  std::ranges::sort(largest, std::greater());

  std::vector<std::string> parts;
  for (const auto& [value, text] : largest) {
    if (parts.size() < kListed && value >= total / 200) {
      parts.push_back(text + " " + percent(value, total));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print_note(std::string_view text) {
  // With nowhere left to report to, a failure here changes nothing.
  static_cast<void>(os::write_all(STDERR_FILENO, printable(text) + "\n"));
}

void print_error(const Error& error) {
  print_with_fix("gpuprof: ", error.cause(), error.fix());
}

void warn_if_no_events(const analysis::View& view) {
  if (is_of_memory(view.options().metric) && view.profile().snapshots == 0 &&
      std::ranges::count(view.profile().pools, view.pool_name(),
                         &profile::MemoryPool::name) == 0) {
    print_warnings(
        {view.profile().pools.empty()
             ? profile::Notice{"this capture has no allocations",
                               "capture with --memory"}
             : profile::Notice{"this capture has no allocations in that pool",
                               "leave out --pool"}});
  }
  const auto source = source_of(view.options().metric);
  if (!source || std::ranges::count(view.profile().event_types, *source,
                                    &profile::EventType::source) > 0) {
    return;
  }
  print_warnings(
      {source == profile::Source::kRange
           ? profile::Notice{"this capture has no NVTX ranges",
                             "they need an agent that was there from the "
                             "job's start, as with `gpuprof run`"}
           : profile::Notice{"this capture has no GPU events",
                             "they need the agent: capture with --inject, or "
                             "use `gpuprof run`"}});
}

bool print_warnings(const std::vector<profile::Notice>& notices) {
  for (const profile::Notice& notice : join_alike(notices)) {
    print_with_fix("gpuprof: warning: ", notice.text, notice.fix);
  }
  return std::ranges::any_of(notices, &profile::Notice::target_failed);
}

}  // namespace gpuprof::report
