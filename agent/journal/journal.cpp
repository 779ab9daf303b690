#include "agent/journal/journal.h"

#include <utility>

#include "agent/journal/open_window.h"
#include "agent/stacks/native_stack.h"

namespace gpuprof::agent::journal {
namespace {

constexpr std::size_t kMaxDevices = 256;  // In one batch.
constexpr std::size_t kMaxNotices = 256;

void begin_generation(OpenWindow& window) {
  ++shared->generation;
  const Tables old = std::exchange(window.tables, {});
  window.stacks.forget();
  window.replays.forget();
  window.call_types.clear();
  window.operator_types = {};
  for (Pool& pool : window.pools) pool.types = {};
  window.host.types = {};
  graphs::StackCopier copier({});
  for (LaunchRing::Launch& launch : window.launches.all()) {
    if ((launch.stack & 1) == (shared->generation & 1)) {
      launch.stack = 0;
    } else if (launch.of_graph != 0 &&
               window.tables.bytes() < kTableBytes / 4) {
      // The stacks of its nodes are yet to be put on top.
      launch.stack = in_this_generation(
          copier.copy(old, launch.stack >> 1, window.tables));
    }
  }
}

}  // namespace

void open(const Request& request) {
  if (shared == nullptr) shared = new Shared;
  auto window = std::make_unique<OpenWindow>(request);
  if (request.native_stacks) prepare_native_stacks();
  native_stacks = request.native_stacks;
  const std::lock_guard lock(shared->mutex);
  shared->window = std::move(window);
  shared->first_generation = ++shared->generation;
  window_start = now();
}

void take(Batch& batch) {
  batch.events.clear();
  batch.events.reserve(kEventCapacity);
  Batch empty;
  empty.events = std::move(batch.events);
  batch = {};
  in_window([&](OpenWindow& window) {
    batch = std::exchange(window.batch, std::move(empty));
    batch.generation = shared->generation;
    batch.definitions = window.tables.take_new();
    // Send the totals again in each batch, since a capture may join at any.
    for (Pool& pool : window.pools) pool.allocated.reset();
    if (window.tables.bytes() > window.table_factor() * kTableBytes) {
      begin_generation(window);
    }
  });
}

void close() {
  if (shared == nullptr) return;
  window_start = 0;
  std::unique_ptr<OpenWindow> window;
  const std::lock_guard lock(shared->mutex);
  window = std::move(shared->window);
}

void abandon() {
  window_start = 0;
  shared = nullptr;
}

Nanos opened_at() { return window_start.load(std::memory_order_acquire); }
bool is_open() { return opened_at() != 0; }

void add_device(Device device) {
  in_window([&](OpenWindow& window) {
    auto& devices = window.batch.devices;
    if (devices.size() < kMaxDevices) devices.push_back(std::move(device));
  });
}

void notify(Notice notice) {
  in_window([&](OpenWindow& window) {
    auto& notices = window.batch.notices;
    if (notices.size() < kMaxNotices) notices.push_back(std::move(notice));
  });
}

}  // namespace gpuprof::agent::journal
