#include "agent/cupti/calls.h"

#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <string>

#include "agent/cupti/graphs/node_callbacks.h"
#include "agent/graphs/notes.h"
#include "agent/journal/journal.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent::cupti {
namespace {

enum class Purpose : std::uint8_t {
  kNone,
  kLaunch,
  kMemory,
  kSync,
  kBeginGraph,
  kEndGraph,
  kUpdateGraph
};

// Whether such a call is an event of its own.
constexpr bool is_event(Purpose purpose) {
  return purpose != Purpose::kBeginGraph && purpose != Purpose::kEndGraph &&
         purpose != Purpose::kUpdateGraph;
}

// Whether CUPTI's records of work or memory will have its correlation id.
constexpr bool causes_records(Purpose purpose) {
  return is_event(purpose) && purpose != Purpose::kSync;
}

struct Function {
  std::string name;
  Purpose purpose = Purpose::kNone;
  bool of_graph = false;
  bool waits_for_device = false;  // For all of its streams.
};

// By domain and id. CUDA 13.5 has 877 ids.
using Catalogue = std::array<std::array<Function, 1536>, 2>;
std::atomic<const Catalogue*> catalogue = nullptr;

// The outermost call that a thread is in.
struct Call {
  journal::Origin origin;
  Nanos start = 0;  // Zero outside a call.
  std::uint32_t domain = 0;
  std::uint32_t id = 0;
  std::uint32_t correlation = 0;
  bool recorded = false;
  bool may_make_nodes = false;
  // Those of kernels that it has added to a graph, and the latest of them.
  int kernel_nodes = 0;
  graphs::GraphNodeId kernel_node = 0;
};
thread_local constinit Call current_call;

std::atomic<bool> recording = false;
std::atomic<bool> ids_missing = false;
std::atomic<bool> fatal_error = false;
std::atomic<int> graph_captures = 0;
std::atomic<void (*)()> waiting_task = nullptr;
std::atomic<bool> task_done = false;

// Notes whether it has been given more than one distinct value. Zero stands for
// "none yet".
class DistinctValues {
 public:
  void add(std::uintptr_t value) {
    if (only_.load(std::memory_order_relaxed) == value || has_several()) return;
    if (std::uintptr_t none = 0;
        !only_.compare_exchange_strong(none, value) && none != value) {
      only_ = kSeveral;
    }
  }
  bool has_several() const { return only_ == kSeveral; }
  void reset() { only_ = 0; }

 private:
  static constexpr std::uintptr_t kSeveral = ~std::uintptr_t{0};
  std::atomic<std::uintptr_t> only_ = 0;
};

constinit DistinctValues calling_thread;
constinit DistinctValues calling_context;
std::atomic<bool> device_synchronized = false;

// Autograd's threads launch only while the thread that called backward() waits
// for them.
bool is_autograd_thread() {
  thread_local constinit std::optional<bool> known;
  if (!known) {
    std::array<char, 16> name{};
    ::prctl(PR_GET_NAME, name.data());
    known =
        std::string_view(name.data()).starts_with(frameworks::kAutogradThread);
  }
  return *known;
}

// Classifies by name, so that the calls of later releases are covered too.
Function classify(std::string_view name) {
  name = name.substr(0, name.find('_', name.find_first_not_of('_')));
  const auto has = [name](std::string_view part) {
    return name.find(part) != name.npos;
  };
  const auto is = [name](std::string_view start) {
    return name.substr(name.starts_with("cuda") ? 4 : 2).starts_with(start);
  };
  Function function{std::string(name.substr(name.find_first_not_of('_')))};
  if ((has("Launch") && !has("HostFunc")) || is("Memcpy") || is("Memset")) {
    function.purpose = Purpose::kLaunch;
    function.of_graph = has("Graph");
  } else if (is("Malloc") || is("Free") || is("MemAlloc") || is("MemFree") ||
             is("MemCreate") || is("MemRelease") || is("MemMap") ||
             is("MemUnmap") || has("HostAlloc") || has("HostRegister") ||
             has("HostUnregister")) {
    function.purpose = Purpose::kMemory;
  } else if (has("Synchronize")) {
    function.purpose = Purpose::kSync;
    function.waits_for_device = is("DeviceSynchronize") || is("CtxSynchronize");
  } else if (has("StreamBeginCapture")) {
    function.purpose = Purpose::kBeginGraph;
  } else if (has("StreamEndCapture")) {
    function.purpose = Purpose::kEndGraph;
  } else if (is("GraphExecUpdate") || is("GraphExecChildGraph")) {
    function.purpose = Purpose::kUpdateGraph;
  }
  return function;
}

const Catalogue& catalogue_of(const Functions& functions) {
  if (const Catalogue* known = catalogue) return *known;
  auto* made = new Catalogue;
  for (const std::uint32_t domain : {kDriverDomain, kRuntimeDomain}) {
    auto& by_id = (*made)[domain - 1];
    for (std::uint32_t id = 1; id < by_id.size(); ++id) {
      const char* name = nullptr;
      if (functions.get_callback_name(domain, id, &name) == kSuccess &&
          name != nullptr &&
          std::string_view(name).find("cu") != std::string_view::npos) {
        by_id[id] = classify(name);
      }
    }
  }
  return *(catalogue = made);
}

void enter(Call& call, const Function& function, std::uint32_t domain,
           std::uint32_t id, const CallbackData& data) {
  const Purpose purpose = function.purpose;
  const std::uint32_t correlation = data.correlation;
  // A driver call within a runtime call is not an event of its own. An outer
  // call from before the window does not count, since we may never have seen it
  // end.
  if (call.start >= journal::opened_at() && call.domain == kRuntimeDomain &&
      domain == kDriverDomain) {
    if (call.recorded && causes_records(purpose) &&
        correlation != call.correlation) {
      journal::add_correlation(call.origin, correlation);
    }
    return;
  }
  call = {.origin = {},
          .start = now(),
          .domain = domain,
          .id = id,
          .correlation = correlation};
  if (purpose == Purpose::kLaunch || function.waits_for_device) {
    if (!is_autograd_thread()) {
      calling_thread.add(reinterpret_cast<std::uintptr_t>(&call));
    }
    if (data.context != nullptr) {
      calling_context.add(reinterpret_cast<std::uintptr_t>(data.context));
    }
  }
  if (purpose == Purpose::kBeginGraph) ++graph_captures;
  if (purpose == Purpose::kUpdateGraph) graphs::note_update();
  if (!is_event(purpose) || !recording.load(std::memory_order_relaxed)) {
    return;
  }
  if (correlation == 0) ids_missing = true;
  call.recorded = true;
  call.may_make_nodes = purpose == Purpose::kLaunch && !function.of_graph;
  call.origin = journal::begin_call(
      call.start,
      causes_records(purpose) ? std::optional(correlation) : std::nullopt,
      function.of_graph);
}

void leave(Call& call, const Function& function, const CallbackData& data) {
  if (call.recorded) {
    journal::end_call(call.origin,
                      function.purpose == Purpose::kSync ? EventType::kSync
                      : function.purpose == Purpose::kMemory
                          ? EventType::kMemoryCall
                          : EventType::kLaunch,
                      function.name.c_str(), call.start, call.correlation);
  }
  call.start = 0;
  // Only a kernel's launch has a symbol.
  if (call.kernel_nodes == 1 &&
      function.name.find("Launch") != std::string::npos) {
    graphs::describe(call.kernel_node, graphs::NodeType::kKernel,
                     data.symbol_name);
  }

  const bool failed = data.result != nullptr && *data.result != 0;
  if (function.purpose == Purpose::kEndGraph ||
      (function.purpose == Purpose::kBeginGraph && failed)) {
    // Never below zero: the graph capture may have begun before the window.
    for (int count = graph_captures;
         count > 0 &&
         !graph_captures.compare_exchange_weak(count, count - 1);) {
    }
  }
  if (!function.waits_for_device || failed || is_autograd_thread()) return;
  device_synchronized = true;
  if (graph_captures > 0 || !synchronizes_alone()) return;
  if (const auto task = waiting_task.exchange(nullptr)) {
    task();
    task_done = true;
  }
}

void on_resource(Call& call, std::uint32_t id, const ResourceData& data) {
  const bool is_launch =
      call.start >= journal::opened_at() && call.may_make_nodes;
  if (const graphs::GraphNodeId kernel =
          on_node_callback(id, data, is_launch ? &call.origin : nullptr)) {
    call.kernel_node = kernel;
    ++call.kernel_nodes;
  }
}

}  // namespace

void on_callback(void* /*unused*/, std::uint32_t domain, std::uint32_t id,
                 const void* data) noexcept {
  // Also false in a forked child, which must not touch CUPTI.
  if (!journal::is_open()) return;
  if (domain == kStateDomain && id == kFatalError) fatal_error = true;
  if (domain == kResourceDomain) {
    return on_resource(current_call, id,
                       *static_cast<const ResourceData*>(data));
  }
  const Catalogue* functions = catalogue.load(std::memory_order_acquire);
  if (functions == nullptr || domain - 1 >= functions->size() ||
      id >= functions->front().size()) {
    return;
  }

  const Function& function = (*functions)[domain - 1][id];
  const auto& details = *static_cast<const CallbackData*>(data);
  Call& call = current_call;
  if (details.is_exit == 0) {
    enter(call, function, domain, id, details);
  } else if (call.start != 0 && call.domain == domain && call.id == id) {
    leave(call, function, details);
  }
}

void enable_callbacks(const Functions& functions, Subscriber subscriber,
                      bool on) {
  const Catalogue& known = catalogue_of(functions);
  for (const std::uint32_t domain : {kRuntimeDomain, kDriverDomain}) {
    for (std::uint32_t id = 1; id < known.front().size(); ++id) {
      if (known[domain - 1][id].purpose != Purpose::kNone) {
        functions.enable_callback(on ? 1 : 0, subscriber, domain, id);
      }
    }
  }
  enable_node_callbacks(functions, subscriber, on);
  // Older releases of CUPTI refuse this one, which does no harm.
  functions.enable_callback(on ? 1 : 0, subscriber, kStateDomain, kFatalError);
}

void record_calls(bool on) {
  if (on) {
    ids_missing = fatal_error = device_synchronized = false;
    calling_thread.reset();
    calling_context.reset();
    graph_captures = 0;
  }
  recording = on;
}

bool lacks_correlation_ids() { return ids_missing; }
bool had_fatal_error() { return fatal_error; }

bool synchronizes_alone() {
  return device_synchronized && !calling_thread.has_several() &&
         !calling_context.has_several();
}

bool run_after_device_synchronize(void (*task)(), std::int64_t timeout_ns,
                                  bool (*keep_waiting)()) {
  task_done = false;
  waiting_task = task;
  for (const Nanos deadline = now() + timeout_ns; !task_done;
       sleep_for(kMillisecond)) {
    if ((now() > deadline || !keep_waiting()) &&
        waiting_task.exchange(nullptr) != nullptr) {
      return false;
    }
  }
  return true;
}

}  // namespace gpuprof::agent::cupti
