// The simulated devices. No thread runs them: a piece of work gets its start
// and end when it is submitted, and is complete once the clock has passed that
// end.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <vector>

#include "tests/fakecuda/driver/tracing.h"

// NVIDIA's handles are pointers to these, which its headers leave undefined.
struct CUctx_st {
  int device;
};

struct CUfunc_st : fakecuda::Kernel {};

struct CUgraph_st {
  uint32_t id = 0;
  bool invalidated = false;
  std::vector<fakecuda::Work> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int device = 0;
  uint32_t id = 0;
  uint64_t busy_until = 0;
  bool synchronized = true;
  std::atomic<CUgraph> capture = nullptr;
  // When each of the latest submissions ends. One more has to wait for the
  // oldest.
  std::array<uint64_t, 1024> queue{};
  uint64_t submissions = 0;
};

struct CUevent_st {
  std::atomic<uint64_t> time = 0;
  CUgraph capture = nullptr;
};

namespace fakecuda {

inline constexpr uint32_t kDefaultStreamId = 7;

// Makes the stream if it is new.
CUstream stream_with_id(int device, uint32_t id);
CUstream create_stream();
// Turns the handles that stand for the current device's default stream into
// that stream.
CUstream resolve(CUstream stream);

void submit(Work work, CUstream stream);
void submit(const CUgraphExec_st& graph, CUstream stream);
CUgraphExec instantiate(const CUgraph_st& graph);

CUresult begin_capture(CUstream stream);
CUresult end_capture(CUstream stream, CUgraph* graph);

void record(CUevent event, CUstream stream);
void make_wait(CUstream stream, CUevent event);

void wait_until(uint64_t time);
bool is_idle(CUstream stream);
CUresult synchronize(CUstream stream);
CUresult synchronize(int device);

}  // namespace fakecuda
