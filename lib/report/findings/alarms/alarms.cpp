// Slower steps, memory that runs out, and deaths, in words.
#include <fmt/format.h>

#include <cstring>

#include "lib/base/text.h"
#include "lib/report/findings/cost.h"
#include "lib/report/findings/wordings.h"

namespace gpuprof::report {
namespace {

std::string slower_line_text(const analysis::Finding& finding,
                             const analysis::Slowdown& slowdown) {
  if (finding.place == nullptr) {
    return slowdown.waits_for_ranks ? "The added time goes into waiting for "
                                      "other ranks, or for the GPU."
                                    : "No single line accounts for that.";
  }
  return fmt::format(
      "A step now spends {} {}{}, where it spent {}.",
      time_text(slowdown.after),
      slowdown.cause == analysis::Cause::kPython ? "of that"
                                                 : phrase_of(slowdown.cause),
      in_place(finding.place),
      slowdown.before == 0 ? "none" : time_text(slowdown.before));
}

// "40 s", "12 min", "3.5 h".
std::string time_left_text(Nanos time) {
  const double seconds = to_seconds(time);
  return seconds < 120    ? fmt::format("{:.0f} s", seconds)
         : seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60)
                          : fmt::format("{:.1f} h", seconds / 3600);
}

// Where the process's own rate would give another time.
std::string shared_growth_text(const profile::Alarm& alarm) {
  if (alarm.left < kSecond) return "";
  const auto of_all = static_cast<std::uint64_t>(std::min(
      static_cast<double>(alarm.free_bytes) / to_seconds(alarm.left), 1e18));
  return of_all / 5 * 4 > alarm.bytes_per_second
             ? fmt::format(", since all its processes take {} a second",
                           bytes_text(of_all))
             : "";
}

std::string end_text(const analysis::Death& death) {
  if (death.exit->out_of_memory) return "was killed for lack of memory";
  if (const profile::Crash* crash = death.crash;
      crash != nullptr && death.exit->signal == 0) {
    return crash->message.empty()
               ? "ended in " + crash->exception
               : fmt::format("ended in {} (\"{}\")", crash->exception,
                             crash->message);
  }
  if (death.exit->status) {
    return fmt::format("exited with status {}", *death.exit->status);
  }
  const char* name = ::sigabbrev_np(death.exit->signal);
  return name != nullptr
             ? fmt::format("was killed by SIG{}", name)
             : fmt::format("was killed by signal {}", death.exit->signal);
}

}  // namespace

Wording wording(const analysis::Finding& finding,
                const analysis::Slowdown& slowdown) {
  const profile::Alarm& alarm = *slowdown.alarm;
  return {
      fmt::format(
          "Steps became {} slower {}: {}, from {}. {}",
          share_text(to_seconds(alarm.step) / to_seconds(alarm.usual_step) - 1),
          alarm.begin == 0 ? "before the capture"
                           : fmt::format("{:.0f} s into the capture",
                                         to_seconds(alarm.begin)),
          time_text(alarm.step), time_text(alarm.usual_step),
          slower_line_text(finding, slowdown)),
      finding.place != nullptr ? ""
      : slowdown.waits_for_ranks
          ? "Capture all of its ranks with --inject, which shows the late rank "
            "and the kernels."
          : "If all lines are slower alike, look for a busy neighbour or for "
            "larger inputs. `gpuprof diff` compares the two times."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::MemoryRunningOut& growth) {
  const profile::Alarm& alarm = *growth.alarm;
  const bool is_of_gpu = alarm.limit == profile::MemoryLimit::kGpu;
  return {
      fmt::format(
          "The memory {} process {} grows by {} a second. {} had {} of {} left "
          "{:.0f} s into the capture, enough for about {}{}.",
          is_of_gpu ? "on the GPU of" : "of", finding.process->pid,
          bytes_text(alarm.bytes_per_second),
          is_of_gpu                                    ? "That GPU"
          : alarm.limit == profile::MemoryLimit::kHost ? "Its host"
                                                       : "Its cgroup",
          bytes_text(alarm.free_bytes), bytes_text(alarm.limit_bytes),
          to_seconds(alarm.noticed), time_left_text(alarm.left),
          shared_growth_text(alarm)),
      "Capture it with --inject --memory, which gives the line."};
}

Wording wording(const analysis::Finding& finding,
                const analysis::Death& death) {
  std::string cause = fmt::format("Process {} {}, {:.0f} s into the capture.",
                                  finding.process->pid, end_text(death),
                                  to_seconds(death.exit->time));
  if (finding.place != nullptr) {
    cause += fmt::format(" {}{}.",
                         death.crash != nullptr ? "Its exception was raised"
                                                : "It was last seen",
                         in_place(finding.place));
  }
  return {cause};
}

}  // namespace gpuprof::report
