// Reads and writes the columns of v1::Samples.
#pragma once

#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "lib/os/clock.h"
#include "proto/capture.pb.h"

namespace gpuprof::capture {

// What a thread is doing from one tick on, until its next change or the end of
// the chunk.
struct Sample {
  std::uint32_t thread = 0;
  std::uint32_t stack = 0;
  v1::Activity activity = v1::ACTIVITY_GONE;
  bool holds_gil = false;
  std::uint32_t syscall = 0;  // A string.

  bool operator==(const Sample&) const = default;
};

struct SampleChange {
  // Within the chunk. It may be one past the last, for a thread that ended.
  std::size_t tick = 0;
  Sample sample;

  bool operator==(const SampleChange&) const = default;
};

// A round of sampling, taken at `end`, which stands for the time since `begin`.
struct Tick {
  Nanos begin = 0;
  Nanos end = 0;
  bool follows_gap = false;  // The time just before `begin` was not sampled.

  bool operator==(const Tick&) const = default;
};

inline bool has_even_columns(const v1::Samples& samples) {
  const int changes = samples.tick_delta_size();
  return samples.unsampled_ns_size() == samples.weight_ns_size() &&
         samples.thread_size() == changes && samples.stack_size() == changes &&
         samples.activity_size() == changes &&
         samples.holds_gil_size() == changes &&
         samples.syscall_size() == changes;
}

// On the chunk's clock. The chunk must have passed a reader's checks.
inline std::vector<Tick> ticks_of(const v1::Chunk& chunk) {
  const v1::Samples& samples = chunk.samples();
  std::vector<Tick> ticks;
  ticks.reserve(samples.weight_ns_size());
  Nanos time = chunk.begin_ns();
  for (int i = 0; i < samples.weight_ns_size(); ++i) {
    const Nanos begin = time + static_cast<Nanos>(samples.unsampled_ns(i));
    const Nanos end = begin + static_cast<Nanos>(samples.weight_ns(i));
    ticks.push_back({begin, end, begin > std::exchange(time, end)});
  }
  return ticks;
}

// For `for (const SampleChange& change : SampleReader(samples))`, in the order
// of their ticks. Columns of unequal lengths are read as empty.
class SampleReader {
 public:
  explicit SampleReader(const v1::Samples& samples)
      : samples_(&samples),
        size_(has_even_columns(samples) ? samples.thread_size() : 0) {
    decode();
  }

  SampleReader begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }
  bool operator==(std::default_sentinel_t) const { return row_ == size_; }
  const SampleChange& operator*() const { return change_; }
  void operator++() {
    ++row_;
    decode();
  }

 private:
  void decode() {
    if (row_ == size_) return;
    change_.tick += samples_->tick_delta(row_);
    change_.sample = {samples_->thread(row_), samples_->stack(row_),
                      samples_->activity(row_), samples_->holds_gil(row_),
                      samples_->syscall(row_)};
  }

  const v1::Samples* samples_;
  int size_;
  int row_ = 0;
  SampleChange change_;
};

// Appends to columns, which must be empty at first.
class SampleWriter {
 public:
  explicit SampleWriter(v1::Samples& samples) : samples_(&samples) {}

  // The change holds from the tick that is added next.
  void add_change(const Sample& sample) {
    const int tick = samples_->weight_ns_size();
    samples_->add_tick_delta(tick - std::exchange(last_change_tick_, tick));
    samples_->add_thread(sample.thread);
    samples_->add_stack(sample.stack);
    samples_->add_activity(sample.activity);
    samples_->add_holds_gil(sample.holds_gil);
    samples_->add_syscall(sample.syscall);
  }

  // The tick stands for `weight`, after a gap of `unsampled`.
  void add_tick(Nanos weight, Nanos unsampled) {
    samples_->add_weight_ns(weight);
    samples_->add_unsampled_ns(unsampled);
  }

 private:
  v1::Samples* samples_;
  int last_change_tick_ = 0;
};

// Ticks and changes together, as a measure of size.
inline int entries_of(const v1::Samples& samples) {
  return samples.weight_ns_size() + samples.thread_size();
}

}  // namespace gpuprof::capture
