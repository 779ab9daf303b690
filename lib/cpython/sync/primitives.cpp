#include "lib/cpython/sync/primitives.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

// The structures of _thread, _queue and _multiprocessing are in no header. Each
// has what it sleeps on as its first field, and whatever else is read from them
// here is checked by a type's name or against a known address.
namespace gpuprof::cpython {
namespace {

constexpr auto kPrimitiveTypes =
    std::to_array<std::pair<std::string_view, Primitive::Kind>>({
        {"_thread.lock", Primitive::Kind::kLock},
        {"_thread.RLock", Primitive::Kind::kReentrantLock},
        {"_queue.SimpleQueue", Primitive::Kind::kSimpleQueue},
        {"_multiprocessing.SemLock", Primitive::Kind::kSharedSemaphore},
    });

constexpr std::size_t kMaxPoolThreads = 4096;
constexpr std::size_t kMaxQueuedTasks = 256;

Address primitive_field(const Objects& objects, Address object,
                        std::size_t index) {
  return objects.memory().pointer(object + objects.layout().object_size +
                                  index * kWord);
}

Address ident_of(const Objects& objects, Address thread) {
  return objects.natural_number(objects.attribute(thread, "_ident"))
      .value_or(0);
}

// The last that were put into a SimpleQueue.
std::vector<Address> newest_items(const Objects& objects, Address queue) {
  // Until 3.12: a lock, a flag, and a list.
  if (const Address list = primitive_field(objects, queue, 2);
      objects.type_name(list) == "list") {
    std::vector<Address> items = objects.list_items(list);
    std::ranges::reverse(items);
    items.resize(std::min(items.size(), kMaxQueuedTasks));
    return items;
  }
  // From 3.13: a flag, and a ring buffer's two indices, array and two sizes.
  const Address next = primitive_field(objects, queue, 1);
  const Address array = primitive_field(objects, queue, 3);
  const Address capacity = primitive_field(objects, queue, 4);
  std::vector<Address> items(std::min(
      {primitive_field(objects, queue, 5), capacity, kMaxQueuedTasks}));
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = objects.memory().pointer(array + (next + capacity - 1 - i) %
                                                    capacity * kWord);
  }
  return items;
}

}  // namespace

std::optional<Primitive> awaited_primitive(const Objects& objects,
                                           const FrameValues& innermost,
                                           Address futex) {
  os::Memory& memory = objects.memory();
  // The futex is a semaphore's. Either the object points to that, or from 3.13
  // it is the waiter's own, and follows the address that it is parked on.
  const Address parked_on = memory.pointer(futex - kWord);
  const auto is_awaited = [&](Address object) {
    const Address field = object + objects.layout().object_size;
    const Address pointer = memory.pointer(field);
    return pointer == futex || field == parked_on ||
           (pointer != 0 && pointer == parked_on);
  };
  for (const Address operand : innermost.operands()) {
    if (operand == 0) continue;
    // It may be there as a bound method.
    for (const Address object :
         {operand, memory.pointer(operand + objects.layout().builtin_self)}) {
      if (!is_awaited(object)) continue;
      for (const auto& [type, kind] : kPrimitiveTypes) {
        if (!objects.is_instance(object, type)) continue;
        return Primitive{kind, object,
                         kind == Primitive::Kind::kReentrantLock
                             ? primitive_field(objects, object, 1)
                             : 0};
      }
    }
  }
  return std::nullopt;
}

// `with` keeps the bound method __exit__, or from 3.14 the method and then its
// object.
std::vector<Address> entered_objects(const Objects& objects,
                                     const FrameValues& frame) {
  std::vector<Address> entered;
  bool follows_method = false;
  for (const Address operand : frame.block_operands()) {
    const std::string type = objects.type_name(operand);
    if (follows_method) {
      entered.push_back(operand);
    } else if (type == "builtin_function_or_method") {
      entered.push_back(
          objects.memory().pointer(operand + objects.layout().builtin_self));
    }
    follows_method = type == "method_descriptor";
  }
  return entered;
}

Address lock_of_condition(const Objects& objects, const FrameValues& method) {
  return objects.attribute(method.local(0), "_lock");
}

Address joined_thread(const Objects& objects, const FrameValues& join) {
  return ident_of(objects, join.local(0));
}

std::vector<Address> non_daemon_threads(const Objects& objects,
                                        Address interpreter) {
  std::vector<Objects::Item> active = objects.dict_items(
      objects.attribute(objects.module(interpreter, "threading"), "_active"));
  active.resize(std::min(active.size(), kMaxPoolThreads));
  std::vector<Address> threads;
  for (const auto& [ident, thread, slot] : active) {
    if (objects.natural_number(objects.attribute(thread, "_daemonic")) != 1U) {
      threads.push_back(objects.natural_number(ident).value_or(0));
    }
  }
  return threads;
}

std::vector<Address> workers_with_queued(const Objects& objects,
                                         const FrameValues& worker,
                                         Address future) {
  // The first parameter is a weak reference to the executor.
  const Address executor = objects.memory().pointer(
      worker.local(0) + objects.layout().weakref_object);
  const Address queue = objects.attribute(executor, "_work_queue");
  if (future == 0 || objects.type_name(queue) != "_queue.SimpleQueue" ||
      std::ranges::none_of(newest_items(objects, queue), [&](Address task) {
        return objects.attribute(task, "future") == future;
      })) {
    return {};
  }
  std::vector<Address> threads =
      objects.set_items(objects.attribute(executor, "_threads"));
  if (threads.size() > kMaxPoolThreads) return {};
  for (Address& thread : threads) thread = ident_of(objects, thread);
  return threads;
}

}  // namespace gpuprof::cpython
