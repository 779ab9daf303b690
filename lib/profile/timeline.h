// When things happened. Times count from the start of the process's capture.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "lib/os/clock.h"
#include "lib/profile/waits/wait_survey.h"

namespace gpuprof::profile {

// What --iterations counted, before the capture was cut to it.
struct CountedSteps {
  int tid = 0;
  std::string function = {};
  bool sampled = false;
  std::vector<std::pair<Nanos, Nanos>> times = {};  // Starts and ends.
};

// One window on one host, or one of PyTorch's traces.
struct Capture {
  Nanos start_realtime = 0;
  // When the samples were taken. Each stands for the time since the one before.
  // A trace has none, because its spans are measured.
  std::vector<Nanos> ticks = {};
  Nanos duration = 0;
  // Whatever the time range.
  std::uint64_t tick_count = 0;
  double asked_rate_hz = 0;
  bool is_trace = false;
  bool has_allocations = false;  // These two were asked for.
  bool has_shapes = false;
  // A trace that lacks events from any time, so that gaps prove nothing.
  bool is_incomplete = false;
  CountedSteps steps = {};
  // Of a host in a fleet: its name, and how far off `start_realtime` may be.
  std::string remote_host = {};
  Nanos clock_error = 0;
  // The last few in the time range, oldest first.
  std::vector<WaitSurvey> wait_surveys = {};
};

// A time in which one thread's stack and state were not seen to change.
struct Span {
  Nanos start = 0;
  Nanos end = 0;
  std::uint32_t cell = 0;  // In Profile::cells.
};

inline void append_span(Span span, std::vector<Span>& spans) {
  // In a damaged file, or one that is named twice, time may go backwards.
  span.start = std::max(span.start, spans.empty() ? 0 : spans.back().end);
  if (span.start >= span.end) return;
  if (!spans.empty() && spans.back().cell == span.cell &&
      spans.back().end == span.start) {
    spans.back().end = span.end;
  } else {
    spans.push_back(span);
  }
}

struct Event {
  Nanos start = 0;
  Nanos duration = 0;
  std::uint32_t cell = 0;  // In Profile::events.
  // Within a process, a launch shares it with the work that it caused.
  std::uint32_t correlation = 0;

  Nanos end() const { return start + duration; }
};

struct Timeline {
  // By thread. Each thread's are in order and do not overlap.
  std::vector<std::vector<Span>> spans;
  // In no order. Not a vector, whose growth would double the peak of memory.
  std::deque<Event> events;
  std::deque<Event> operators;  // Their cells are in Profile::operators.
};

}  // namespace gpuprof::profile
