#include "tests/fakecuda/driver/streams.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/calls.h"

namespace fakecuda {
namespace {

struct Devices {
  Devices() {
    for (int device = 0; device < device_count(); ++device) {
      contexts.push_back({device});
    }
  }

  std::vector<CUctx_st> contexts;
  std::atomic<uint32_t> last_stream_id = 100;
  std::atomic<uint32_t> last_graph_id = 0;

  // Guards every stream and every graph under capture. It is never held while
  // waiting.
  std::mutex mutex;
  std::map<std::pair<int, uint32_t>, CUstream_st> streams;
};

Devices& devices() { return immortal<Devices>(); }

// Returns the start of `duration` nanoseconds on the stream, once its queue has
// room.
uint64_t reserve(CUstream_st& stream, uint64_t duration,
                 std::unique_lock<std::mutex>& lock) {
  const auto oldest = [&]() -> uint64_t& {
    return stream.queue[stream.submissions % stream.queue.size()];
  };
  uint64_t time = now();
  for (; oldest() > time; time = now()) {
    const uint64_t room = oldest();
    lock.unlock();
    wait_until(room);
    lock.lock();
  }
  const uint64_t start = std::max(time, stream.busy_until);
  oldest() = stream.busy_until = start + duration;
  ++stream.submissions;
  stream.synchronized = false;
  return start;
}

void execute(Work& work, const CUstream_st& stream, uint64_t start) {
  work.device = stream.device;
  work.stream = stream.id;
  work.correlation = current_correlation();
  work.start = start;
  work.end = start + work.duration;
  switch (work.kind) {
    case Work::Kind::kKernel:
      ++counters().kernels;
      break;
    case Work::Kind::kCopy:
      ++counters().copies;
      if (work.destination != nullptr) {
        std::memmove(work.destination, work.source, work.bytes);
      }
      break;
    case Work::Kind::kMemset:
      ++counters().memsets;
      if (work.destination != nullptr) {
        std::memset(work.destination, work.value, work.bytes);
      }
      break;
  }
  if (Tracer* listener = tracer()) listener->on_work(work);
}

template <typename Filter>
CUresult synchronize_streams(const Filter& chosen) {
  uint64_t end = 0;
  {
    const std::lock_guard lock(devices().mutex);
    for (auto& [key, stream] : devices().streams) {
      if (!chosen(stream)) continue;
      if (CUgraph graph = stream.capture) {
        graph->invalidated = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
      }
      end = std::max(end, stream.busy_until);
      stream.synchronized = true;
    }
  }
  wait_until(end);
  return CUDA_SUCCESS;
}

template <typename Filter>
bool any_stream(const Filter& chosen) {
  const std::lock_guard lock(devices().mutex);
  return std::any_of(devices().streams.begin(), devices().streams.end(),
                     [&](const auto& entry) { return chosen(entry.second); });
}

}  // namespace

void* context_of(int device) { return &devices().contexts.at(device); }

CUstream stream_with_id(int device, uint32_t id) {
  const std::lock_guard lock(devices().mutex);
  const auto [entry, is_new] = devices().streams.try_emplace({device, id});
  if (is_new) {
    entry->second.device = device;
    entry->second.id = id;
  }
  return &entry->second;
}

CUstream create_stream() {
  return stream_with_id(current_device(), ++devices().last_stream_id);
}

CUstream resolve(CUstream stream) {
  // Null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
  if (std::bit_cast<uintptr_t>(stream) > 2) return stream;
  return stream_with_id(current_device(), kDefaultStreamId);
}

void submit(Work work, CUstream stream) {
  stream = resolve(stream);
  std::unique_lock lock(devices().mutex);
  if (CUgraph graph = stream->capture) {
    graph->nodes.push_back(work);
    return;
  }
  const uint64_t start = reserve(*stream, work.duration, lock);
  lock.unlock();
  execute(work, *stream, start);
}

void submit(const CUgraphExec_st& graph, CUstream stream) {
  stream = resolve(stream);
  uint64_t duration = 0;
  for (const Work& node : graph.nodes) duration += node.duration;
  std::unique_lock lock(devices().mutex);
  if (CUgraph outer = stream->capture) {
    outer->nodes.insert(outer->nodes.end(), graph.nodes.begin(),
                        graph.nodes.end());
    return;
  }
  uint64_t start = reserve(*stream, duration, lock);
  lock.unlock();
  uint64_t node_id = uint64_t{graph.id} << 32;
  for (Work node : graph.nodes) {
    node.graph = graph.id;
    node.node = node_id++;
    execute(node, *stream, start);
    start = node.end;
  }
}

CUgraphExec instantiate(const CUgraph_st& graph) {
  return new CUgraphExec_st{
      {.id = ++devices().last_graph_id, .nodes = graph.nodes}};
}

CUresult begin_capture(CUstream stream) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  if (stream->capture != nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture =
      new CUgraph_st{.id = ++devices().last_graph_id, .nodes = {}};
  return CUDA_SUCCESS;
}

CUresult end_capture(CUstream stream, CUgraph* graph) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  *graph = stream->capture;
  if (*graph == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  for (auto& [key, joined] : devices().streams) {
    if (joined.capture == *graph) joined.capture = nullptr;
  }
  if (!(*graph)->invalidated) return CUDA_SUCCESS;
  delete std::exchange(*graph, nullptr);
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

void record(CUevent event, CUstream stream) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  event->capture = stream->capture;
  event->time = std::max(now(), stream->busy_until);
}

void make_wait(CUstream stream, CUevent event) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  if (event->capture == nullptr) {
    stream->busy_until = std::max(stream->busy_until, event->time.load());
    return;
  }
  // Waiting for a captured event joins the capture, if that is still going on.
  for (const auto& [key, other] : devices().streams) {
    if (other.capture == event->capture) stream->capture = event->capture;
  }
}

void wait_until(uint64_t time) {
  // A sleep overshoots by the timer's slack, which would show as idle time on
  // the device.
  constexpr uint64_t kSpin = 100'000;
  for (uint64_t present = now(); present < time; present = now()) {
    if (time - present > kSpin) {
      std::this_thread::sleep_for(
          std::chrono::nanoseconds(time - present - kSpin));
    }
  }
}

bool is_idle(CUstream stream) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  return stream->busy_until <= now();
}

CUresult synchronize(CUstream stream) {
  stream = resolve(stream);
  return synchronize_streams(
      [&](const CUstream_st& other) { return &other == stream; });
}

CUresult synchronize(int device) {
  return synchronize_streams(
      [&](const CUstream_st& stream) { return stream.device == device; });
}

void wait_for_all_devices() {
  synchronize_streams(
      [](const CUstream_st& stream) { return stream.capture == nullptr; });
}

bool capturing() {
  return any_stream(
      [](const CUstream_st& stream) { return stream.capture != nullptr; });
}

bool synchronized() {
  return !any_stream([](const CUstream_st& stream) {
    return !stream.synchronized || stream.busy_until > now();
  });
}

bool graphs_used() { return devices().last_graph_id > 0; }

}  // namespace fakecuda
