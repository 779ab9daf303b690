#include "daemon/sampling/locals/stack_locals.h"

#include <algorithm>
#include <vector>

#include "lib/cpython/tasks/async_tasks.h"
#include "lib/cpython/tasks/greenlets.h"

namespace gpuprof::sampling {
namespace {

void add_placed(std::span<const cpython::Frame> frames,
                std::span<const Address> addresses,
                std::vector<PlacedFrame>& placed) {
  for (std::size_t i = 0; i < std::min(frames.size(), addresses.size()); ++i) {
    placed.push_back({frames[i], addresses[i]});
  }
}

std::vector<PlacedFrame> placed_frames(StackReaders readers) {
  std::vector<PlacedFrame> placed;
  for (const auto& reader : readers) {
    add_placed(reader->stack().frames, reader->frame_addresses(), placed);
  }
  return placed;
}

// A frame that is on another line is still the same call. Those above it are
// not, though they may have the same code at the same address.
std::size_t common_depth(std::span<const PlacedFrame> before,
                         std::span<const PlacedFrame> after) {
  std::size_t depth = 0;
  while (depth < std::min(before.size(), after.size()) &&
         before[depth].address == after[depth].address &&
         before[depth].frame.code == after[depth].frame.code) {
    ++depth;
    if (before[depth - 1].frame.line != after[depth - 1].frame.line) break;
  }
  return depth;
}

}  // namespace

v1::Locals locals_of_stopped_thread(LocalsReader& reader,
                                    StackReaders readers) {
  return reader.read(placed_frames(readers), nullptr);
}

v1::Locals locals_of_thread(LocalsReader& reader, cpython::CodeCache& codes,
                            StackReaders readers) {
  const cpython::Objects& objects = reader.objects();
  const std::vector<PlacedFrame> frames = placed_frames(readers);
  return reader.read(frames, [&] {
    std::vector<PlacedFrame> later;
    for (const auto& earlier : readers) {
      cpython::StackReader again(objects.memory(), objects.layout(), codes,
                                 earlier->id());
      again.read(cpython::StackReader::Motion::kMoving);
      add_placed(again.stack().frames, again.frame_addresses(), later);
    }
    return common_depth(frames, later);
  });
}

v1::Locals locals_of_task(LocalsReader& reader, cpython::CodeCache& codes,
                          const cpython::Task& task) {
  std::vector<PlacedFrame> frames;
  add_placed(task.stack.frames, task.stack.addresses, frames);
  return reader.read(frames, [&] {
    const cpython::SuspendedStack later =
        (task.is_greenlet ? cpython::greenlet_stack : cpython::await_chain)(
            reader.objects(), codes, task.handle);
    return later == task.stack ? frames.size() : 0;
  });
}

}  // namespace gpuprof::sampling
