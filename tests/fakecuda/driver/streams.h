// The simulated devices. A piece of work gets its start and end when it is
// submitted, and is complete once the clock has passed that end. Behind a gate
// that is shut, it gets them when the gate opens.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <deque>
#include <vector>

#include "tests/fakecuda/driver/graphs.h"
#include "tests/fakecuda/driver/tracing.h"

// NVIDIA's handles are pointers to these, which its headers leave undefined.
struct CUctx_st {
  int device;
};

struct CUfunc_st : fakecuda::Kernel {};

struct CUstream_st {
  struct Untimed {
    std::shared_ptr<fakecuda::Timing> timing;
    uint64_t submitted = 0;
    uint64_t duration = 0;
    fakecuda::Gate gate = {};
    bool is_work = false;  // Otherwise it only marks a place, or waits.
  };

  int device = 0;
  uint32_t id = 0;
  uint64_t busy_until = 0;
  bool synchronized = true;
  std::atomic<CUgraph> capture = nullptr;
  CUgraphNode last_node = nullptr;  // That it has added to the capture.
  // When each of the latest submissions ends. One more has to wait for the
  // oldest.
  std::array<uint64_t, 1024> queue{};
  uint64_t submissions = 0;
  std::deque<Untimed> untimed;  // These come after `busy_until`.
  size_t untimed_work = 0;
};

struct CUevent_st {
  std::shared_ptr<const fakecuda::Timing> timing;
  CUgraph capture = nullptr;
};

namespace fakecuda {

inline constexpr uint32_t kDefaultStreamId = 7;

// Makes the stream if it is new.
CUstream stream_with_id(int device, uint32_t id);
CUstream create_stream();
bool has_streams(int device);
// Turns the handles that stand for the current device's default stream into
// that stream.
CUstream resolve(CUstream stream);

void submit(Work work, CUstream stream);
void submit(const CUgraphExec_st& graph, CUstream stream);

CUresult begin_capture(CUstream stream);
CUresult end_capture(CUstream stream, CUgraph* graph);

void record(CUevent event, CUstream stream);
void make_wait(CUstream stream, CUevent event);
void make_wait(CUstream stream, Gate gate);

uint64_t time_of(CUevent event);  // kNever while that is unknown.
void synchronize(CUevent event);
bool is_idle(CUstream stream);
CUresult synchronize(CUstream stream);
CUresult synchronize(int device);

}  // namespace fakecuda
