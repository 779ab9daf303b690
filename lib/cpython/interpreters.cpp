#include "lib/cpython/interpreters.h"

#include <algorithm>
#include <array>

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kMaxInterpreters = 1024;
constexpr std::size_t kMaxThreads = 65'536;

bool list_threads(os::Memory& memory, const Layout& layout,
                  Interpreter& interpreter) {
  std::vector<std::byte> state(thread_state_size(layout));
  const auto field = [&](Offset offset) {
    return offset == kAbsent ? 0 : load<Address>(state.data(), offset);
  };
  const bool has_jit_code =
      layout.interp_executors != kAbsent &&
      memory.pointer(interpreter.address + layout.interp_executors) != 0;
  auto& threads = interpreter.threads;
  for (Address address =
           memory.pointer(interpreter.address + layout.interp_threads);
       address != 0; address = field(layout.thread_next)) {
    // Floyd's cycle detection: compare with the thread half-way down the list.
    if (threads.size() == kMaxThreads ||
        (!threads.empty() &&
         threads[threads.size() / 2].id.address == address) ||
        !memory.read(address, state) ||
        field(layout.thread_interp) != interpreter.address) {
      return false;
    }
    threads.push_back(
        {.id = {address, interpreter.address, field(layout.thread_serial)},
         .pthread = field(layout.thread_pthread),
         .tid = static_cast<pid_t>(field(layout.thread_tid)),
         .may_run_jit_code = has_jit_code});
  }
  std::ranges::reverse(threads);
  return true;
}

}  // namespace

Interpreter interpreter_at(os::Memory& memory, const Runtime& runtime,
                           Address address) {
  const Layout& layout = runtime.layout;
  return {.address = address,
          .gil = layout.interp_gil == kAbsent
                     ? runtime.address + layout.runtime_gil
                     : memory.pointer(address + layout.interp_gil),
          .gc = layout.interp_gc == kAbsent
                    ? runtime.address + layout.runtime_gc
                    : address + layout.interp_gc,
          .threads = {}};
}

std::optional<std::vector<Interpreter>> list_interpreters(
    os::Memory& memory, const Runtime& runtime) {
  const Layout& layout = runtime.layout;
  std::vector<Interpreter> interpreters;
  for (Address address =
           memory.pointer(runtime.address + layout.runtime_interpreters);
       address != 0; address = memory.pointer(address + layout.interp_next)) {
    if (interpreters.size() == kMaxInterpreters ||
        std::ranges::count(interpreters, address, &Interpreter::address) > 0) {
      return std::nullopt;
    }
    Interpreter& interpreter =
        interpreters.emplace_back(interpreter_at(memory, runtime, address));
    if (!list_threads(memory, layout, interpreter)) return std::nullopt;
  }
  std::ranges::reverse(interpreters);
  return interpreters;
}

LockCopy::LockCopy(const Layout& layout, const Interpreter& interpreter)
    : layout_(layout),
      requests_{{{interpreter.gc + layout.gc_collecting, bytes_of(collecting_)},
                 {interpreter.gil, gil_},
                 {interpreter.address + layout.interp_world_stopper,
                  bytes_of(stopper_)}}} {}

std::span<os::ReadRequest> LockCopy::requests() {
  return std::span(requests_).first(is_free_threaded() ? 3 : 2);
}

Locks LockCopy::locks() const {
  const bool held = load<std::int32_t>(gil_.data(), layout_.gil_locked) == 1;
  return {.last_holder = !held && is_free_threaded()
                             ? stopper_
                             : load<Address>(gil_.data(), layout_.gil_holder),
          .switches = load<std::uint64_t>(gil_.data(), layout_.gil_switches),
          .gil_held = held,
          .collecting = collecting_ == 1};
}

Locks read_locks(os::Memory& memory, const Layout& layout,
                 const Interpreter& interpreter) {
  LockCopy copy(layout, interpreter);
  memory.read_all(copy.requests());
  return copy.locks();
}

// New ones go to the heads of their lists.
bool has_newer_states(os::Memory& memory, const Runtime& runtime,
                      const Interpreter& interpreter,
                      Address newest_interpreter) {
  if (interpreter.threads.empty()) return true;
  const Layout& layout = runtime.layout;
  const ThreadStateId& newest = interpreter.threads.back().id;
  std::array<Address, 3> found = {};
  std::array<os::ReadRequest, 3> requests = {
      {{runtime.address + layout.runtime_interpreters, bytes_of(found[0])},
       {interpreter.address + layout.interp_threads, bytes_of(found[1])},
       {newest.address + layout.thread_serial, bytes_of(found[2])}}};
  memory.read_all(requests);
  return found != std::array{newest_interpreter, newest.address, newest.serial};
}

std::vector<Address> gc_callback_code(const Objects& objects,
                                      const Interpreter& interpreter) {
  constexpr std::size_t kMaxCallbacks = 64;
  const Layout& layout = objects.layout();
  os::Memory& memory = objects.memory();
  std::vector<Address> callbacks =
      objects.list_items(memory.pointer(interpreter.gc + layout.gc_callbacks));
  callbacks.resize(std::min(callbacks.size(), kMaxCallbacks));
  for (Address& callback : callbacks) {
    if (objects.type_name(callback) == "method") {
      callback = memory.pointer(callback + layout.method_function);
    }
    callback = objects.type_name(callback) == "function"
                   ? memory.pointer(callback + layout.function_code)
                   : 0;
  }
  return callbacks;
}

std::unordered_map<Address, std::string> thread_names(const Objects& objects,
                                                      Address interpreter) {
  std::unordered_map<Address, std::string> names;
  const Address active =
      objects.attribute(objects.module(interpreter, "threading"), "_active");
  for (const auto& [key, thread, slot] : objects.dict_items(active)) {
    const auto pthread = objects.natural_number(key);
    if (!pthread || names.size() == kMaxThreads) break;
    if (auto name = objects.string(objects.attribute(thread, "_name"))) {
      names[*pthread] = std::move(name->utf8);
    }
  }
  return names;
}

}  // namespace gpuprof::cpython
