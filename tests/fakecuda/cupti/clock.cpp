#include "tests/fakecuda/cupti/clock.h"

#include <mutex>

#include "lib/arch/cpu.h"
#include "tests/fakecuda/cupti/library.h"

namespace fakecuda {
namespace {

using ReadClock = uint64_t (*)();

struct Reading {
  uint64_t time = 0;
  uint64_t ticks = 0;
};

// The tightest of a few tries, since the thread may be preempted in any one.
Reading compare(ReadClock read) {
  Reading best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = now();
    const uint64_t ticks = read();
    const uint64_t width = now() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {before + width / 2, ticks};
    }
  }
  return best;
}

uint64_t read_realtime() {
  return std::chrono::nanoseconds(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

uint64_t read_tsc() { return gpuprof::arch::read_cycle_counter(); }

struct Source {
  ReadClock read = nullptr;
  Reading origin;
};

Source source_for(ReadClock read) {
  if (read == nullptr && faults().tsc) read = read_tsc;
  return {read, read != nullptr ? compare(read) : Reading{}};
}

const Reading realtime_origin = compare(read_realtime);
std::mutex source_mutex;
Source source = source_for(nullptr);

}  // namespace

uint64_t cupti_nanoseconds(uint64_t time) {
  constexpr int64_t kDriftOffset = 3'600'000'000'000;
  const auto elapsed = static_cast<int64_t>(time - realtime_origin.time);
  return realtime_origin.ticks + elapsed +
         (faults().drift ? kDriftOffset + elapsed / 50 : 0);
}

void use_clock(ReadClock read) {
  const Source chosen = source_for(read);
  const std::lock_guard lock(source_mutex);
  source = chosen;
}

RecordClock::RecordClock() {
  std::unique_lock lock(source_mutex);
  const Source used = source;
  lock.unlock();
  if (used.read == nullptr) return;
  const Reading latest = compare(used.read);
  foreign_ = true;
  time_ = latest.time;
  ticks_ = latest.ticks;
  ticks_per_ns_ = static_cast<double>(latest.ticks - used.origin.ticks) /
                  static_cast<double>(latest.time - used.origin.time);
}

uint64_t RecordClock::operator()(uint64_t time) const {
  if (!foreign_) return cupti_nanoseconds(time);
  const auto ago = static_cast<double>(static_cast<int64_t>(time_ - time));
  return ticks_ - static_cast<int64_t>(ago * ticks_per_ns_);
}

}  // namespace fakecuda
