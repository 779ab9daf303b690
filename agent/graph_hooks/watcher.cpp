#include "agent/graph_hooks/watcher.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "agent/graph_hooks/own_python.h"
#include "agent/graph_hooks/stream_capture.h"
#include "agent/journal/journal.h"
#include "agent/operators/libtorch.h"
#include "agent/operators/operators.h"
#include "agent/process/agent_code.h"
#include "agent/stacks/call_stacks.h"
#include "agent/stacks/python.h"

namespace gpuprof::agent::graph_hooks {
namespace {

using operators::ObserverContext;
using operators::RecordFunction;

// Never destroyed: hooks run until the process is gone.
struct Watcher {
  std::mutex mutex;  // It comes before the journal's.
  std::optional<Request> request;
  bool is_paused = false;

  std::optional<StreamCapture> capture;
  bool has_journal = false;
  // Operators that are running, and their thread if they all have the same.
  int running = 0;
  std::optional<std::uint32_t> running_thread;
};
std::atomic<Watcher*> instance = nullptr;

Watcher& watcher() {
  Watcher* known = instance;
  if (known != nullptr) return *known;
  auto* made = new Watcher;
  if (instance.compare_exchange_strong(known, made)) return *made;
  delete made;
  return *known;
}

// The callback is the capturing thread's alone. PyTorch passes it on to the
// threads that work for that one, as autograd's do, and no others get it.
thread_local constinit std::uint64_t own_callback = 0;

void remove_own_callback() {
  if (own_callback == 0) return;
  operators::libtorch()->remove_callback(std::exchange(own_callback, 0));
}

void return_journal(Watcher& w) {
  if (!std::exchange(w.has_journal, false)) return;
  operators::remove(/*is_exiting=*/false);
  journal::close();
}

// Where two threads are in operators at once, a new node may be of either.
std::optional<std::uint32_t> count_nodes(Watcher& w) {
  if (!w.has_journal || !w.capture || !w.running_thread) return std::nullopt;
  const std::optional<std::uint32_t> count = w.capture->count_nodes();
  if (!count) return_journal(w);
  return count;
}

struct RunningOperator final : ObserverContext {
  graphs::GraphId graph = 0;
  std::optional<std::uint32_t> nodes_before;
  journal::Origin origin;
};

std::unique_ptr<ObserverContext> start_operator(
    const RecordFunction& /*call*/) noexcept {
  const AgentCode agent_code;
  try {
    Watcher& w = watcher();
    const std::lock_guard lock(w.mutex);
    if (!w.has_journal || !w.capture) {
      remove_own_callback();
      return nullptr;
    }
    auto running = std::make_unique<RunningOperator>();
    if (w.running++ == 0) {
      w.running_thread = current_tid();
    } else if (w.running_thread != current_tid()) {
      w.running_thread.reset();
    }
    running->graph = w.capture->graph();
    running->nodes_before = count_nodes(w);
    // Now, since its scope is gone when our turn comes at its end.
    if (running->nodes_before) {
      running->origin = journal::begin_call(now(), std::nullopt, false);
    }
    return running;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

// Inner operators have ended first, and keep their nodes.
void end_operator(const RecordFunction& /*call*/,
                  ObserverContext* context) noexcept {
  const auto* running = static_cast<const RunningOperator*>(context);
  Watcher* w = instance;
  if (running == nullptr || w == nullptr) return;
  const AgentCode agent_code;
  const std::lock_guard lock(w->mutex);
  if (!w->capture || w->capture->graph() != running->graph) return;
  --w->running;
  if (!running->nodes_before) return;
  const std::uint32_t end = count_nodes(*w).value_or(0);
  for (std::uint32_t number = *running->nodes_before; number < end; ++number) {
    journal::note_graph_node(running->origin,
                             graphs::node_in(running->graph, number));
  }
}

void borrow_journal(Watcher& w, void (*at_exit)()) {
  if (!w.request) w.request = request_for_own_python();
  const auto python = w.request ? runtime_of(*w.request) : std::nullopt;
  if (!w.request || !python) return;
  w.request->operators = true;
  w.has_journal = true;
  journal::open(*w.request);
  operators::install(*python, Request{}, at_exit);
  const operators::Libtorch* torch = operators::libtorch();
  if (torch == nullptr) return return_journal(w);
  operators::Callback callback{.start = start_operator, .end = end_operator};
  callback.scopes[operators::kFunctionScope] = true;
  callback.scopes[operators::kBackwardScope] = true;
  remove_own_callback();
  own_callback = torch->add_thread_callback(callback);
}

}  // namespace

void begin_watching(const Driver& driver, Handle stream,
                    void (*at_exit)()) noexcept {
  const AgentCode agent_code;
  Watcher* w = nullptr;
  try {
    w = &watcher();
  } catch (const std::bad_alloc&) {
    return;
  }
  const std::lock_guard lock(w->mutex);
  if (w->is_paused || w->has_journal) return;
  w->capture = StreamCapture::of(driver, stream);
  w->running = 0;
  try {
    if (w->capture) borrow_journal(*w, at_exit);
  } catch (const std::exception&) {
    return_journal(*w);
  }
}

void end_watching(Handle stream, Handle graph) noexcept {
  Watcher* w = instance;
  if (w == nullptr) return;
  const AgentCode agent_code;
  std::unique_lock lock(w->mutex);
  if (!w->capture || w->capture->stream() != stream) return;
  const std::optional<StreamCapture> capture = std::exchange(w->capture, {});
  remove_own_callback();
  return_journal(*w);
  lock.unlock();
  try {
    if (capture && graph != nullptr) capture->describe_nodes(graph);
  } catch (const std::bad_alloc&) {
    // Its nodes keep the stack of their replay.
  }
}

WatchingPaused::WatchingPaused() {
  Watcher& w = watcher();
  const std::lock_guard lock(w.mutex);
  w.is_paused = true;
  return_journal(w);
}

WatchingPaused::~WatchingPaused() {
  if (Watcher* w = instance) {
    const std::lock_guard lock(w->mutex);
    w->is_paused = false;
  }
}

void abandon_watching() { instance = nullptr; }

}  // namespace gpuprof::agent::graph_hooks
