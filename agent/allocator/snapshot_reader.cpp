#include "agent/allocator/snapshot_reader.h"

#include <sys/types.h>

#include <algorithm>
#include <new>
#include <string_view>

#include "agent/process/loaded_objects.h"
#include "lib/frameworks/allocator_snapshot.h"

namespace gpuprof::agent::allocator {
namespace {

struct ObjectApi {
  ssize_t (*tuple_size)(void*);
  void* (*tuple_item)(void*, ssize_t);
  unsigned long long (*as_unsigned)(void*);
  const char* (*as_utf8)(void*, ssize_t*);
  void* (*error_occurred)();
  void (*clear_error)();
};
ObjectApi objects;

// A PyObject that another keeps alive. Reading it as the wrong type gives a
// useless value, and sets Python's error indicator.
class Borrowed {
 public:
  explicit Borrowed(void* object) : object_(object) {}

  ssize_t size() const {
    return object_ == nullptr ? 0 : objects.tuple_size(object_);
  }
  Borrowed operator[](ssize_t index) const {
    return Borrowed(object_ == nullptr ? nullptr
                                       : objects.tuple_item(object_, index));
  }
  std::uint64_t number() const {
    return object_ == nullptr ? 0 : objects.as_unsigned(object_);
  }
  std::string_view text() const {
    ssize_t length = 0;
    const char* utf8 =
        object_ == nullptr ? nullptr : objects.as_utf8(object_, &length);
    return utf8 == nullptr ? std::string_view()
                           : std::string_view(utf8, length);
  }

 private:
  void* object_;
};

// Returns whether a read has failed since the last call.
bool take_error() {
  if (objects.error_occurred() == nullptr) return false;
  objects.clear_error();
  return true;
}

// A line may be negative, and a file's name may not be Unicode. Neither is
// worth the whole snapshot.
Snapshot::Frame read_frame(Borrowed fields) {
  Snapshot::Frame frame;
  frame.name = fields[0].text();
  if (take_error()) frame.name = "?";
  frame.file = fields[1].text();
  if (take_error()) frame.file = "?";
  frame.line = static_cast<std::uint32_t>(fields[2].number());
  if (take_error()) frame.line = 0;
  return frame;
}

Snapshot::Block read_block(Borrowed fields) {
  const std::string_view state = fields[2].text();
  return {.size = fields[0].number(),
          .requested_size = fields[1].number(),
          .state =
              state == frameworks::kAllocatedBlock ? Snapshot::Block::kAllocated
              : state == frameworks::kFreeBlock    ? Snapshot::Block::kFree
                                                : Snapshot::Block::kPendingFree,
          .stack = static_cast<std::uint32_t>(fields[3].number())};
}

template <typename Read>
auto read_each(Borrowed tuple, Read read) {
  std::vector<decltype(read(tuple))> items;
  const ssize_t size = tuple.size();
  items.reserve(std::max<ssize_t>(size, 0));
  for (ssize_t i = 0; i < size; ++i) items.push_back(read(tuple[i]));
  return items;
}

std::vector<Snapshot::Frame> read_stack(Borrowed frames) {
  return read_each(frames, read_frame);
}

Snapshot::Segment read_segment(Borrowed fields) {
  return {.device = static_cast<std::uint32_t>(fields[0].number()),
          .address = fields[1].number(),
          .stream = fields[2].number(),
          .small = fields[3].text() == frameworks::kSmallSegment,
          .expandable = fields[4].number() != 0,
          .pool_id = {fields[5][0].number(), fields[5][1].number()},
          .blocks = read_each(fields[6], read_block)};
}

Snapshot read_result(Borrowed result) {
  if (const std::string_view error = result.text(); !take_error()) {
    return {.error = std::string(error)};
  }
  Snapshot snapshot{.stacks = read_each(result[0], read_stack),
                    .segments = read_each(result[1], read_segment)};
  if (take_error()) return {.error = "PyTorch gave it in an unknown form"};
  return snapshot;
}

}  // namespace

bool bind_snapshot_reader() {
  FunctionFinder find(RTLD_DEFAULT);
  find(objects.tuple_size, "PyTuple_Size");
  find(objects.tuple_item, "PyTuple_GetItem");
  find(objects.as_unsigned, "PyLong_AsUnsignedLongLong");
  find(objects.as_utf8, "PyUnicode_AsUTF8AndSize");
  find(objects.error_occurred, "PyErr_Occurred");
  find(objects.clear_error, "PyErr_Clear");
  return find.found_all();
}

Snapshot* read_snapshot(void* result) noexcept {
  try {
    return new Snapshot(read_result(Borrowed(result)));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace gpuprof::agent::allocator
