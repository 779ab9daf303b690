#include "tests/fakecuda/driver/streams.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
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

  // Guards every stream and every graph under capture. It is never held while
  // waiting.
  std::mutex mutex;
  std::map<std::pair<int, uint32_t>, CUstream_st> streams;
  std::atomic<size_t> untimed = 0;  // In all of them.
  std::condition_variable has_untimed;
};

Devices& devices() { return immortal<Devices>(); }

using Lock = std::unique_lock<std::mutex>;
using SharedTiming = std::shared_ptr<const Timing>;

uint64_t& oldest_end(CUstream_st& stream) {
  return stream.queue[stream.submissions % stream.queue.size()];
}

void note_end(CUstream_st& stream, uint64_t end) {
  oldest_end(stream) = end;
  ++stream.submissions;
}

// Gives their times to the entries whose gates have opened. It needs the mutex.
void advance() {
  for (bool moved = devices().untimed > 0; std::exchange(moved, false);) {
    for (auto& [key, stream] : devices().streams) {
      for (; !stream.untimed.empty(); stream.untimed.pop_front()) {
        const CUstream_st::Untimed& next = stream.untimed.front();
        const uint64_t start = std::max(next.submitted, stream.busy_until);
        if (next.gate && start > now()) break;
        const uint64_t opened = next.gate ? next.gate(start) : start;
        if (opened == kNever) break;
        next.timing->start = start;
        next.timing->end = stream.busy_until =
            std::max(start, opened) + next.duration;
        if (next.is_work) {
          note_end(stream, stream.busy_until);
          --stream.untimed_work;
        }
        --devices().untimed;
        moved = true;
      }
    }
  }
}

// As the driver does by default, this keeps a CPU busy.
template <typename Condition>
void spin_until(const Condition& is_over) {
  while (!is_over()) {
    if (devices().untimed > 0) {
      if (const Lock lock(devices().mutex, std::try_to_lock); lock) advance();
    }
    ::sched_yield();
  }
}

void wait_for(const Timing& timing) {
  spin_until([&] { return timing.end <= now(); });
}

SharedTiming defer(CUstream_st& stream, CUstream_st::Untimed entry) {
  entry.timing = std::make_shared<Timing>();
  entry.submitted = now();
  if (entry.is_work) ++stream.untimed_work;
  if (devices().untimed++ == 0) devices().has_untimed.notify_one();
  return stream.untimed.emplace_back(std::move(entry)).timing;
}

// When all that has been submitted so far will have ended.
SharedTiming end_of(CUstream_st& stream) {
  if (!stream.untimed.empty()) return stream.untimed.back().timing;
  auto timing = std::make_shared<Timing>();
  timing->end = std::max(now(), stream.busy_until);
  return timing;
}

bool is_busy(const CUstream_st& stream) {
  return !stream.untimed.empty() || stream.busy_until > now();
}

// Returns the time at which the stream's queue has room for one more.
uint64_t await_room(CUstream_st& stream, Lock& lock) {
  while (true) {
    const uint64_t time = now();
    const size_t size = stream.queue.size();
    if (stream.untimed_work < size &&
        stream.queue[(stream.submissions + stream.untimed_work) % size] <=
            time) {
      stream.synchronized = false;
      return time;
    }
    advance();
    lock.unlock();
    ::sched_yield();
    lock.lock();
  }
}

// Sets the times of `parts`, which take one place in the queue together.
void schedule(std::span<Work> parts, CUstream_st& stream, Lock& lock) {
  uint64_t time = await_room(stream, lock);
  time = std::max(time, stream.busy_until);
  if (stream.untimed.empty() &&
      (parts.empty() || parts.front().gate == nullptr)) {
    for (Work& part : parts) {
      part.start = time;
      part.end = time += part.duration;
    }
    return note_end(stream, stream.busy_until = time);
  }
  for (Work& part : parts) {
    part.timing =
        defer(stream, {.timing = {},
                       .duration = part.duration,
                       .gate = part.gate != nullptr ? *part.gate : Gate(),
                       .is_work = &part == &parts.back()});
  }
}

void execute(Work& work, const CUstream_st& stream) {
  work.device = stream.device;
  work.stream = stream.id;
  work.correlation = current_correlation();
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
  std::vector<SharedTiming> ends;
  {
    const std::lock_guard lock(devices().mutex);
    for (auto& [key, stream] : devices().streams) {
      if (!chosen(stream)) continue;
      if (CUgraph graph = stream.capture) {
        graph->invalidated = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
      }
      if (is_busy(stream)) ends.push_back(end_of(stream));
      stream.synchronized = true;
    }
  }
  for (const SharedTiming& end : ends) wait_for(*end);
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

bool has_streams(int device) {
  return any_stream(
      [device](const CUstream_st& stream) { return stream.device == device; });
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
    const CUgraphNode_st& node = *(stream->last_node = graph->add(work));
    lock.unlock();
    return announce(NodeEvent::kCreated, node);
  }
  schedule({&work, 1}, *stream, lock);
  lock.unlock();
  execute(work, *stream);
}

void submit(const CUgraphExec_st& graph, CUstream stream) {
  stream = resolve(stream);
  std::vector<Work> nodes = work_of(graph);
  std::unique_lock lock(devices().mutex);
  if (CUgraph outer = stream->capture) {
    CUgraphNode_st& node = *(stream->last_node = outer->add({}));
    lock.unlock();
    node.type = CU_GRAPH_NODE_TYPE_GRAPH;
    node.child = std::make_unique<CUgraph_st>();
    clone_nodes(graph, *node.child);
    return announce(NodeEvent::kCreated, node);
  }
  schedule(nodes, *stream, lock);
  lock.unlock();
  for (Work& node : nodes) execute(node, *stream);
}

CUresult begin_capture(CUstream stream) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  if (stream->capture != nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult end_capture(CUstream stream, CUgraph* graph) {
  stream = resolve(stream);
  Lock lock(devices().mutex);
  *graph = stream->capture;
  if (*graph == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  for (auto& [key, joined] : devices().streams) {
    if (joined.capture != *graph) continue;
    joined.capture = nullptr;
    joined.last_node = nullptr;
  }
  lock.unlock();
  if (!(*graph)->invalidated) return CUDA_SUCCESS;
  delete std::exchange(*graph, nullptr);
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

void record(CUevent event, CUstream stream) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  event->capture = stream->capture;
  event->timing = end_of(*stream);
}

void make_wait(CUstream stream, CUevent event) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  if (event->capture == nullptr) {
    const SharedTiming timing = event->timing;
    if (!timing) return;
    if (stream->untimed.empty() && timing->end != kNever) {
      stream->busy_until = std::max(stream->busy_until, timing->end.load());
    } else {
      defer(*stream, {.timing = {}, .gate = [timing](uint64_t) {
                        return timing->end.load();
                      }});
    }
    return;
  }
  // Waiting for a captured event joins the capture, if that is still going on.
  for (const auto& [key, other] : devices().streams) {
    if (other.capture == event->capture) stream->capture = event->capture;
  }
}

void make_wait(CUstream stream, Gate gate) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  defer(*stream, {.timing = {}, .gate = std::move(gate)});
}

uint64_t time_of(CUevent event) {
  const std::lock_guard lock(devices().mutex);
  return event->timing ? event->timing->end.load() : 0;
}

void synchronize(CUevent event) {
  Lock lock(devices().mutex);
  const SharedTiming timing = event->timing;
  lock.unlock();
  if (timing) wait_for(*timing);
}

void start_event_thread() {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread([] {
    Lock lock(devices().mutex);
    while (true) {
      devices().has_untimed.wait(lock, [] { return devices().untimed > 0; });
      advance();
      devices().has_untimed.wait_for(lock, std::chrono::microseconds(500));
    }
  });
  ::pthread_setname_np(thread.native_handle(), "cuda-EvtHandlr");
  thread.detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

bool is_idle(CUstream stream) {
  stream = resolve(stream);
  const std::lock_guard lock(devices().mutex);
  return !is_busy(*stream);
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
    return !stream.synchronized || is_busy(stream);
  });
}

bool idle() { return !any_stream(is_busy); }

}  // namespace fakecuda
