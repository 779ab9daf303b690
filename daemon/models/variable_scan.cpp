#include "daemon/models/variable_scan.h"

#include <algorithm>
#include <utility>

#include "lib/cpython/sync/frame_values.h"
#include "lib/frameworks/python_files.h"
#include "lib/frameworks/torch/module_names.h"

namespace gpuprof::models {
namespace {

using cpython::Shape;

constexpr std::size_t kMaxScannedThreads = 256;
constexpr std::size_t kMaxScannedFrames = 128;  // The outermost of each thread.
constexpr int kMaxStackReads = 16;
constexpr std::size_t kMaxScannedObjects = 20'000;
constexpr std::size_t kMaxGlobals = 4096;
constexpr std::size_t kMaxAttributes = 256;
// A longer container holds data, and not models.
constexpr std::size_t kMaxContainerItems = 32;
// As in `self.models["actor"]`.
constexpr int kMaxReach = 2;
constexpr std::size_t kMaxVariableBytes = 64;

template <typename T>
T take_first(std::deque<T>& queue) {
  T first = std::move(queue.front());
  queue.pop_front();
  return first;
}

}  // namespace

bool VariableScan::step() {
  if (!std::exchange(begun_, true)) {
    begin();
  } else if (!threads_.empty()) {
    read_thread(take_first(threads_));
  } else if (!globals_.empty()) {
    read_globals(take_first(globals_));
  } else if (!variables_.empty()) {
    read_object(take_first(variables_));
  } else {
    return false;
  }
  return true;
}

void VariableScan::begin() {
  const auto interpreters =
      cpython::list_interpreters(objects_.memory(), runtime_);
  if (!interpreters || interpreters->empty()) return;
  // PyTorch runs only in the main interpreter.
  const cpython::Interpreter& main = interpreters->front();
  for (const cpython::ThreadState& thread : main.threads) {
    if (threads_.size() < kMaxScannedThreads) threads_.push_back(thread.id);
  }
  // A notebook that waits for its next cell has no frame with these.
  queue(objects_.attributes(objects_.module(main.address, "__main__")), 0);
}

// The thread runs on, so a value may be stale. It then fails to be a module, or
// is one anyway.
void VariableScan::read_thread(const cpython::ThreadStateId& thread) {
  cpython::StackReader reader(objects_.memory(), objects_.layout(), codes_,
                              thread);
  for (int attempt = 0; attempt < kMaxStackReads; ++attempt) {
    reader.read(cpython::StackReader::Motion::kMoving);
    if (!reader.stack().unsettled) break;
  }
  const std::vector<Address> frames = reader.frame_addresses();
  if (frames.empty() && reader.stack().unsettled) has_missed_a_thread_ = true;
  for (std::size_t i = 0; i < std::min(frames.size(), kMaxScannedFrames); ++i) {
    const cpython::Code& code = *reader.stack().frames[i].code;
    const cpython::FrameValues values(objects_, frames[i], code);
    // The parts of a module that is being built have no parent yet.
    if (code.name == "__init__" &&
        objects_.attribute(values.local(0), frameworks::kSubmodulesAttribute) !=
            0) {
      return;
    }
    std::vector<Variable> locals;
    for (const auto& local : values.locals()) {
      locals.push_back({local.value, local.key});
    }
    queue(std::move(locals));

    const frameworks::Origin origin = frameworks::origin_of(code.file);
    if (origin != frameworks::Origin::kProject &&
        origin != frameworks::Origin::kLibrary) {
      continue;
    }
    if (const Address globals = values.globals();
        seen_.insert(globals).second) {
      globals_.push_back(globals);
    }
  }
}

void VariableScan::read_globals(Address dict) {
  if (objects_.shape_of(dict) == Shape::kDict &&
      objects_.length(dict) <= kMaxGlobals) {
    queue(objects_.dict_items(dict), 0);
  }
}

void VariableScan::read_object(const Variable& variable) {
  const Address object = variable.value;
  const int depth = variable.depth + 1;
  if (variable.shape == Shape::kCell) {
    const Address value =
        objects_.memory().pointer(object + objects_.layout().cell_value);
    return queue({{value, variable.name, variable.depth}});
  }
  if (variable.shape == Shape::kInstance) {
    if (ModuleNode* node = graph_.add(object)) {
      const auto name = objects_.shape_of(variable.name) == Shape::kString
                            ? objects_.string(variable.name)
                            : std::nullopt;
      if (name && node->variable.empty() && name->utf8 != "self" &&
          name->utf8.size() <= kMaxVariableBytes) {
        node->variable = name->utf8;
      }
    } else {
      others_.push_back(object);
      if (depth > kMaxReach) return;
      auto attributes = objects_.attributes(object);
      attributes.resize(std::min(attributes.size(), kMaxAttributes));
      queue(attributes, depth);
    }
    return;
  }
  if (depth > kMaxReach || objects_.length(object) > kMaxContainerItems) return;
  if (variable.shape == Shape::kDict) {
    return queue(objects_.dict_items(object), depth);
  }
  std::vector<Variable> items;
  for (const Address item : variable.shape == Shape::kList
                                ? objects_.list_items(object)
                                : objects_.tuple_items(object)) {
    if (items.size() < kMaxContainerItems) items.push_back({item, 0, depth});
  }
  queue(std::move(items));
}

void VariableScan::queue(const std::vector<cpython::Objects::Item>& items,
                         int depth) {
  std::vector<Variable> variables(std::min(items.size(), kMaxGlobals));
  for (std::size_t i = 0; i < variables.size(); ++i) {
    variables[i] = {items[i].value, items[i].key, depth};
  }
  queue(std::move(variables));
}

// Most values are functions, numbers and the like, so their types are read in
// one call.
void VariableScan::queue(std::vector<Variable> variables) {
  std::erase_if(variables, [this](const Variable& variable) {
    return variable.value == 0 || seen_.size() >= kMaxScannedObjects ||
           !seen_.insert(variable.value).second;
  });
  std::vector<Address> types(variables.size());
  std::vector<os::ReadRequest> requests(variables.size());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    requests[i] = {variables[i].value + objects_.layout().object_type,
                   bytes_of(types[i])};
  }
  objects_.memory().read_all(requests);
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (!requests[i].done) continue;
    const auto [entry, added] = shapes_.try_emplace(types[i]);
    if (added) entry->second = objects_.shape_of_instances(types[i]);
    if (entry->second == Shape::kOther || entry->second == Shape::kString) {
      continue;
    }
    variables_.emplace_back(variables[i]).shape = entry->second;
  }
}

}  // namespace gpuprof::models
