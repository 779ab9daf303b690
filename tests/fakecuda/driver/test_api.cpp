// Entry points for tests, which README.md describes.
#include <algorithm>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/calls.h"
#include "tests/fakecuda/driver/memory.h"
#include "tests/fakecuda/driver/streams.h"

using namespace fakecuda;

namespace {

using NamedCounter = std::pair<const char*, std::atomic<uint64_t> Counters::*>;
constexpr std::array<NamedCounter, 10> kCounters = {{
    {"kernels", &Counters::kernels},
    {"copies", &Counters::copies},
    {"memsets", &Counters::memsets},
    {"traced", &Counters::traced},
    {"finalizes", &Counters::finalizes},
    {"subscribed", &Counters::subscribed},
    {"enabled_kinds", &Counters::enabled_kinds},
    {"enabled_callbacks", &Counters::enabled_callbacks},
    {"buffers_held", &Counters::buffers_held},
    {"imposed_waits", &Counters::imposed_waits},
}};

void write_tally(int, void*) {
  const char* path = std::getenv("FAKECUDA_TALLY");
  std::FILE* file =
      path != nullptr && initialised() ? std::fopen(path, "w") : nullptr;
  if (file == nullptr) return;
  const char* separator = "{";
  for (const auto& [name, counter] : kCounters) {
    std::fprintf(file, "%s\"%s\": %lu", std::exchange(separator, ", "), name,
                 (counters().*counter).load());
  }
  std::fputs("}\n", file);
  std::fclose(file);
}

// A handler added this late runs after the destructors of every library, a
// profiler's included.
[[gnu::destructor]] void schedule_tally() { ::on_exit(write_tally, nullptr); }

const char* keep(std::string_view name) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  auto& names = immortal<std::set<std::string, std::less<>>>();
  const auto known = names.find(name);
  return (known != names.end() ? known : names.emplace(name).first)->c_str();
}

constexpr std::array<unsigned, 3> kGrid = {2, 3, 4};
constexpr std::array<unsigned, 3> kBlock = {32, 2, 1};

}  // namespace

extern "C" {

uint64_t fakecuda_count(const char* name) {
  initialise();
  for (const auto& [known, counter] : kCounters) {
    if (std::string_view(known) == name) return counters().*counter;
  }
  rule_broken("no counter is named ", name);
}

void fakecuda_launch(const char* name, uint64_t duration_ns, int device,
                     int stream, int count) {
  if (initialise() != CUDA_SUCCESS) return;
  if (device < 0 || device >= device_count()) {
    rule_broken("a launch on a device that is not there");
  }
  CUfunc_st kernel{{keep(name), duration_ns}};
  CUstream handle = stream_with_id(device, kDefaultStreamId + stream);
  const int before = std::exchange(current_device(), device);
  for (int launched = 0; launched < count; ++launched) {
    cuLaunchKernel(&kernel, kGrid[0], kGrid[1], kGrid[2], kBlock[0], kBlock[1],
                   kBlock[2], 0, handle, nullptr, nullptr);
  }
  current_device() = before;
}

void fakecuda_launch_held(const char* name, const volatile uint32_t* released) {
  const Gate gate = [released](uint64_t) {
    return *released != 0 ? now() : kNever;
  };
  CUfunc_st kernel{{keep(name), default_kernel_ns(), &gate}};
  cuLaunchKernel(&kernel, kGrid[0], kGrid[1], kGrid[2], kBlock[0], kBlock[1],
                 kBlock[2], 0, nullptr, nullptr, nullptr);
}

void fakecuda_launch_graph(const char* name, uint64_t duration_ns,
                           int kernels) {
  if (initialise() != CUDA_SUCCESS) return;
  CUgraph_st graph;
  const Work kernel = {.duration = duration_ns,
                       .name = keep(name),
                       .grid = kGrid,
                       .block = kBlock};
  for (int i = 0; i < kernels; ++i) graph.add(kernel);
  const std::unique_ptr<CUgraphExec_st> executable(instantiate(graph));
  cuGraphLaunch(executable.get(), nullptr);
}

void fakecuda_copy(int from_device, int to_device, uint64_t bytes) {
  if (initialise() != CUDA_SUCCESS) return;
  const int device =
      from_device != kHost ? from_device : std::max(to_device, 0);
  copy_call(copy_work(from_device, to_device, bytes),
            stream_with_id(device, kDefaultStreamId), false);
}

void fakecuda_memset(uint64_t bytes) { cuMemsetD8Async(0, 0, bytes, nullptr); }

void fakecuda_synchronize() {
  driver_call(DRIVER_ID(cuCtxSynchronize), wait_for_all_devices);
}

void fakecuda_begin_capture() {
  cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUgraph fakecuda_end_capture() {
  CUgraph graph = nullptr;
  cuStreamEndCapture(nullptr, &graph);
  return graph;
}

void fakecuda_fatal_error() {
  if (initialise() == CUDA_SUCCESS && tracer() != nullptr) {
    tracer()->on_fatal_error();
  }
}

}  // extern "C"
