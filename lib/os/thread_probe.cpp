#include "lib/os/thread_probe.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace gpuprof::os {
namespace {

using Line = std::array<char, 256>;

std::string_view read_line(const Fd& file, Line& buffer) {
  const ssize_t size = ::pread(file.get(), buffer.data(), buffer.size(), 0);
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

Address hex(std::string_view word) {
  if (word.starts_with("0x")) word.remove_prefix(2);
  return parse_integer<Address>(word, 16).value_or(0);
}

}  // namespace

std::optional<ThreadProbe> ThreadProbe::open(const Process& process,
                                             pid_t tid) {
  ThreadProbe probe(process, tid);
  probe.schedstat_ =
      open_at(process.directory(), fmt::format("task/{}/schedstat", tid));
  probe.syscall_ =
      open_at(process.directory(), fmt::format("task/{}/syscall", tid));
  if (!probe.syscall_) return std::nullopt;
  return probe;
}

// The file counts the times that the thread was given a CPU. Its run time lags
// while it runs, so an unchanged file means something only for a sleeper.
bool ThreadProbe::schedule_moved() {
  Line buffer;
  const std::string_view schedule = read_line(schedstat_, buffer);
  const bool kept_by_kernel = !schedule.empty() && schedule != "0 0 0\n";
  if (kept_by_kernel && schedule == schedule_) return false;
  schedule_ = schedule;
  return true;
}

ThreadProbe::State ThreadProbe::read_wait() {
  Line buffer;
  const std::string_view line = read_line(syscall_, buffer);
  if (line.starts_with("running")) return State::kRunning;
  const auto words = split(line, " \n");
  if (words.size() < 3) return State::kGone;
  wait_ = {.syscall = parse_integer<long>(words[0]).value_or(-1),
           .first_argument = words.size() > 3 ? hex(words[1]) : 0,
           .sp = hex(words[words.size() - 2]),
           .pc = hex(words.back())};
  return wait_.sp == 0 ? State::kGone : State::kBlocked;
}

// A thread that was let go after a stop still looks asleep until its CPU has
// queued it, which an idle virtual CPU is slow to do. Only its status tells.
bool ThreadProbe::is_waking() const {
  const bool may_have_been_stopped =
      last_ == State::kRunning || wait_.syscall < 0;
  if (!may_have_been_stopped) return false;
  const auto status = process_->thread_status(tid_);
  return status && status->state == 'R';
}

ThreadProbe::State ThreadProbe::look() {
  if (!schedule_moved() && last_ == State::kBlocked) {
    return State::kStillBlocked;
  }
  const State state = read_wait();
  last_ = state == State::kBlocked && is_waking() ? State::kRunning : state;
  return last_;
}

bool ThreadProbe::stayed() {
  const Wait before = wait_;
  const std::string schedule_before = schedule_;
  const State state = look();
  if (state == State::kStillBlocked) return true;
  // Without scheduler statistics, the same place is the best evidence there is.
  return state == State::kBlocked && schedule_ == schedule_before &&
         wait_.sp == before.sp && wait_.pc == before.pc;
}

}  // namespace gpuprof::os
