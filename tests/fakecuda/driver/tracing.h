// What the driver tells CUPTI. It names no NVIDIA type, because each CUPTI is
// built against the headers of another release.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace fakecuda {

inline constexpr int kHost = -1;

inline constexpr uint64_t kNever = UINT64_MAX;

// Of work that was submitted before its times could be known.
struct Timing {
  std::atomic<uint64_t> start = kNever;
  std::atomic<uint64_t> end = kNever;
};

// For work that waits for something outside its device. Once that work is first
// in its stream, this is asked again and again when the wait ends, or has
// ended. It must not call CUDA.
using Gate = std::function<uint64_t(uint64_t start)>;

struct Kernel {
  const char* name;  // Mangled. It outlives every launch.
  uint64_t duration;
  const Gate* gate = nullptr;  // It is copied at the launch.
};

// One thing that a device does.
struct Work {
  enum class Kind { kKernel, kCopy, kMemset };
  Kind kind = Kind::kKernel;
  uint64_t duration = 0;

  const char* name = nullptr;  // Also of a memset that runs as a kernel.
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  const Gate* gate = nullptr;

  void* destination =
      nullptr;  // If null, the work takes its time but touches no memory.
  const void* source = nullptr;
  uint64_t bytes = 0;
  int from = kHost;
  int to = kHost;
  bool pinned = false;
  uint8_t value = 0;

  // Set on submission.
  int device = 0;
  uint32_t stream = 0;
  uint32_t correlation = 0;
  uint32_t graph = 0;
  uint64_t node = 0;
  uint64_t source_node = 0;  // What it was instantiated or updated from.
  uint64_t start = 0;
  uint64_t end = 0;
  std::shared_ptr<const Timing> timing =
      nullptr;  // If set, instead of those two.
};

// What a CUgraphNode points to.
struct GraphNode {
  uint64_t id = 0;
  int type = 0;  // A CUgraphNodeType.
};

enum class NodeEvent { kCreated, kCloned, kDestroying };

struct MemoryChange {
  bool released;
  bool asynchronous;
  int device;  // kHost for pinned memory.
  uint64_t address;
  uint64_t bytes;
  uint32_t correlation;
};

// The values are those of CUpti_CallbackDomain.
enum class Domain { kDriver = 1, kRuntime = 2 };

struct ApiCall {
  Domain domain;
  uint32_t id;
  const char* symbol = nullptr;
  int result = 0;
  uint32_t correlation = 0;
  bool nested = false;

  // The tracer's own, from entry to exit.
  uint64_t client_data = 0;
  uint64_t subscription = 0;
  uint64_t start = 0;
};

// The driver holds no lock while it calls these, except that of initialisation.
class Tracer {
 public:
  virtual ~Tracer() = default;
  virtual void on_initialised() = 0;
  virtual void on_enter(ApiCall& call) = 0;
  virtual void on_exit(ApiCall& call) = 0;
  virtual void on_work(const Work& work) = 0;
  virtual void on_memory(const MemoryChange& change) = 0;
  virtual void on_node(NodeEvent event, const GraphNode& node,
                       const GraphNode* original) = 0;
  virtual void on_fatal_error() = 0;
};

struct Counters {
  std::atomic<uint64_t> kernels, copies, memsets, traced, finalizes, subscribed,
      enabled_kinds, enabled_callbacks, buffers_held, imposed_waits;
};
Counters& counters();

void attach(Tracer& tracer);
Tracer* tracer();

// Which of the client's callbacks this thread is in.
enum class Callback { kNone, kEnter, kExit, kBuffer, kState, kResource };
Callback& current_callback();

int& current_device();
void* context_of(int device);

bool initialised();
// Whether this process was forked from one that had initialised CUDA.
bool forked();
bool capturing();
bool graphs_used();
// Whether the program has waited for all that it submitted.
bool synchronized();
bool idle();
void wait_for_all_devices();
// Starts the thread that every process with CUDA has.
void start_event_thread();

}  // namespace fakecuda
