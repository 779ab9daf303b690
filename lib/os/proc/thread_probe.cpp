#include "lib/os/proc/thread_probe.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/os/descriptors.h"

namespace gpuprof::os {
namespace {

// Keep a file open only once it is read often. A sleeping thread's `syscall`
// file is read once or twice, and in a dump so is every file.
constexpr int kReadsBeforeKeeping = 4;

// The `schedstat` of a kernel that keeps no statistics.
constexpr std::string_view kNoSchedule = "0 0 0\n";

Address hex(std::string_view word) {
  if (word.starts_with("0x")) word.remove_prefix(2);
  return parse_integer<Address>(word, 16).value_or(0);
}

}  // namespace

bool ThreadProbe::sees_waits() {
  static const bool has_file = ::access("/proc/self/syscall", F_OK) == 0;
  return has_file;
}

ThreadProbe::ThreadProbe(const Process& process, pid_t tid)
    : process_(&process),
      tid_(tid),
      schedstat_{fmt::format("task/{}/schedstat", tid)},
      syscall_{fmt::format("task/{}/syscall", tid)} {}

int ThreadProbe::open(File& file, Fd& spare) const {
  if (file.kept) return file.kept.get();
  spare = open_at(process_->directory(), file.path);
  if (!spare) {
    throw_if_out_of_descriptors();
  } else if (++file.reads > kReadsBeforeKeeping &&
             may_keep(spare.get(), DescriptorUse::kCache)) {
    file.kept = std::exchange(spare, {});
    return file.kept.get();
  }
  return spare.get();
}

std::string_view ThreadProbe::read_line(File& file, Line& buffer) const {
  Fd spare;
  const ssize_t size =
      ::pread(open(file, spare), buffer.data(), buffer.size(), 0);
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::string_view ThreadProbe::read_schedule(Line& buffer) {
  const std::string_view schedule = read_line(schedstat_, buffer);
  cpu_time_ =
      schedule == kNoSchedule
          ? std::nullopt
          : parse_integer<Nanos>(schedule.substr(0, schedule.find(' ')));
  return schedule;
}

std::optional<Nanos> ThreadProbe::reread_cpu_time() {
  Line buffer;
  read_schedule(buffer);
  return cpu_time_;
}

// `schedstat` counts the times that the thread was given a CPU. Its run time
// lags while it runs, so an unchanged file means something only for a thread
// that was asleep.
bool ThreadProbe::schedstat_changed() {
  Line buffer;
  const std::string_view schedule = read_schedule(buffer);
  if (cpu_time_ && schedule == schedule_) return false;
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
           .sp = hex(words[words.size() - 2]),
           .pc = hex(words.back())};
  for (std::size_t i = 0; i < wait_.arguments.size() && i + 3 < words.size();
       ++i) {
    wait_.arguments[i] = hex(words[i + 1]);
  }
  return wait_.sp == 0 ? State::kGone : State::kBlocked;
}

// A thread that was let go after a stop still looks asleep until its CPU has
// queued it, which an idle virtual CPU is slow to do. Only its status tells.
bool ThreadProbe::is_waking() const {
  const bool may_have_been_stopped =
      last_ == State::kRunning || wait_.syscall < 0;
  return may_have_been_stopped && read_status() == State::kRunning;
}

ThreadProbe::State ThreadProbe::read_status() const {
  const auto status = process_->thread_status(tid_);
  if (!status || status->thread_ended()) return State::kGone;
  return status->state == 'R' ? State::kRunning : State::kBlocked;
}

ThreadProbe::State ThreadProbe::look() {
  if (!sees_waits()) return read_status();
  if (!schedstat_changed() && last_ == State::kBlocked) {
    return State::kStillBlocked;
  }
  const State state = read_wait();
  last_ = state == State::kBlocked && is_waking() ? State::kRunning : state;
  if (last_ == State::kBlocked) {
    asleep_since_ = now();
    ++sleeps_;
  }
  return last_;
}

// The status tells of a thread that was woken and has yet to get a CPU, and
// `schedstat` of one that has had it and sleeps again.
bool ThreadProbe::is_undisturbed() {
  if (last_ != State::kBlocked || schedule_ == kNoSchedule) return false;
  const auto status = process_->thread_status(tid_);
  Line buffer;
  return status && status->state == 'S' && !schedule_.empty() &&
         read_line(schedstat_, buffer) == schedule_;
}

bool ThreadProbe::has_never_read() const {
  const auto counts =
      read_file(fmt::format("task/{}/io", tid_), process_->directory());
  return counts && counts->find("\nsyscr: 0\n") != std::string::npos;
}

bool ThreadProbe::stayed_asleep() {
  const Wait before = wait_;
  const std::string schedule_before = schedule_;
  const State state = look();
  if (state == State::kStillBlocked) return true;
  // Without scheduler statistics, the same place is the best evidence there is.
  return state == State::kBlocked && schedule_ == schedule_before &&
         wait_.sp == before.sp && wait_.pc == before.pc;
}

}  // namespace gpuprof::os
