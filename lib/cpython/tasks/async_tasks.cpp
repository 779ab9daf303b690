#include "lib/cpython/tasks/async_tasks.h"

#include <algorithm>
#include <array>
#include <set>

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kMaxAwaits = 1'000;

constexpr std::string_view kTaskType = "_asyncio.Task";

// The C task's structure is in no header. Its fields are found by their types,
// within this many words.
constexpr std::size_t kTaskWords = 32;

// asyncio keeps a WeakSet of tasks: of all up to 3.13, and after that of those
// implemented in Python.
void add_from_weak_set(const Objects& objects, Address interpreter,
                       std::set<Address>& tasks) {
  const Address module = objects.module(interpreter, "asyncio.tasks");
  for (const char* name : {"_all_tasks", "_scheduled_tasks"}) {
    const Address references =
        objects.attribute(objects.attribute(module, name), "data");
    for (const Address reference : objects.set_items(references)) {
      if (tasks.size() == kMaxTasks) return;
      tasks.insert(objects.memory().pointer(reference +
                                            objects.layout().weakref_object));
    }
  }
}

// From 3.14, C tasks are in a circular list whose nodes lie inside the tasks.
void add_from_list(const Objects& objects, Address head,
                   std::set<Address>& tasks) {
  Address link_offset = 0;
  for (Address link = objects.memory().pointer(head);
       link != 0 && link != head && tasks.size() < kMaxTasks;
       link = objects.memory().pointer(link)) {
    for (Address offset = kWord;
         link_offset == 0 && offset < kTaskWords * kWord; offset += kWord) {
      if (objects.is_instance(link - offset, kTaskType)) link_offset = offset;
    }
    if (link_offset == 0 || !tasks.insert(link - link_offset).second) return;
  }
}

bool has_frame(std::string_view type) {
  return type == "coroutine" || type == "generator" ||
         type == "async_generator";
}

struct TaskFields {
  Address coroutine = 0;
  Address name = 0;
};

TaskFields fields_of(const Objects& objects, Address task) {
  if (!objects.is_instance(task, kTaskType)) {
    return {objects.attribute(task, "_coro"), objects.attribute(task, "_name")};
  }
  std::array<Address, kTaskWords> words{};
  objects.memory().read_some(task, bytes_of(words));
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    // The name follows the coroutine.
    if (has_frame(objects.type_name(words[i]))) return {words[i], words[i + 1]};
  }
  return {};
}

std::string name_of(const Objects& objects, Address name) {
  // From 3.12 a default name is only a number until someone asks for it.
  if (objects.type_name(name) == "int") {
    return "Task-" + std::to_string(objects.natural_number(name).value_or(0));
  }
  const auto text = objects.string(name);
  return text ? text->utf8 : "";
}

// What a suspended frame awaits is the top of its value stack.
Address awaited_by(const Objects& objects, Address frame,
                   const std::byte* fields) {
  const Layout& layout = objects.layout();
  Address top =
      layout.frame_stacktop == kAbsent
          ? load<Address>(fields, layout.frame_stack_pointer)
          : frame + layout.frame_size +
                kWord * load<std::uint32_t>(fields, layout.frame_stacktop);
  // 3.15 keeps a null or a tagged index above the awaited object.
  const Address above = objects.memory().pointer(top - kWord) & ~Address{1};
  if (above == 0 || above % kWord != 0) top -= kWord;
  Address awaited = objects.memory().pointer(top - kWord) & ~Address{7};
  const std::string type = objects.type_name(awaited);
  if (type == "async_generator_asend" || type == "async_generator_athrow" ||
      type == "coroutine_wrapper") {
    awaited = objects.memory().pointer(awaited + layout.object_length);
  }
  return awaited;
}

}  // namespace

SuspendedStack await_chain(const Objects& objects, CodeCache& codes,
                           Address coroutine) {
  const Layout& layout = objects.layout();
  SuspendedStack chain;
  std::vector<std::byte> bytes(layout.frame_size);
  while (chain.frames.size() < kMaxAwaits &&
         has_frame(objects.type_name(coroutine))) {
    const auto state =
        objects.memory().value<std::int8_t>(coroutine + layout.generator_state);
    const Address frame = coroutine + layout.generator_frame;
    if (!state || *state >= layout.generator_executing ||
        !objects.memory().read(frame, bytes)) {
      break;
    }

    const FrameFields fields(bytes.data(), layout);
    const std::shared_ptr<const Code> code = codes.get_verified(fields.code());
    const auto offset =
        code ? fields.bytecode_offset(objects.memory(), *code) : std::nullopt;
    if (!offset) break;

    const bool started =
        *offset >= static_cast<std::int64_t>(code->first_traceable);
    // From 3.13 the pointer has moved on to the instruction after the yield,
    // which has the same line.
    chain.addresses.push_back(frame);
    chain.frames.push_back(
        {code, started ? code->lines.line_at(*offset) : code->first_line});
    if (!started) break;
    coroutine = awaited_by(objects, frame, bytes.data());
  }
  return chain;
}

std::vector<Task> suspended_tasks(const Objects& objects, CodeCache& codes,
                                  const Interpreter& interpreter) {
  const Layout& layout = objects.layout();
  if (layout.generator_frame == kAbsent) return {};

  std::set<Address> addresses;
  add_from_weak_set(objects, interpreter.address, addresses);
  if (layout.thread_tasks != kAbsent) {
    add_from_list(objects, interpreter.address + layout.interp_tasks,
                  addresses);
    for (const ThreadState& thread : interpreter.threads) {
      add_from_list(objects, thread.id.address + layout.thread_tasks,
                    addresses);
    }
  }

  std::vector<Task> tasks;
  std::size_t frames = 0;
  for (const Address address : addresses) {
    const TaskFields fields = fields_of(objects, address);
    Task task{.name = name_of(objects, fields.name),
              .handle = fields.coroutine,
              .stack = await_chain(objects, codes, fields.coroutine)};
    if ((frames += task.stack.frames.size()) > kMaxTaskFrames) break;
    if (!task.stack.frames.empty()) tasks.push_back(std::move(task));
  }
  std::ranges::sort(tasks, {}, &Task::name);
  return tasks;
}

}  // namespace gpuprof::cpython
