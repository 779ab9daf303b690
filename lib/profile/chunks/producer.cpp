#include "lib/profile/chunks/producer.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

Frame::Kind to_kind(int kind) {
  switch (kind) {
    case v1::Frame::PYTHON:
      return Frame::Kind::kPython;
    case v1::Frame::NATIVE:
      return Frame::Kind::kNative;
    case v1::Frame::RANGE:
      return Frame::Kind::kRange;
    case v1::Frame::OPERATOR:
      return Frame::Kind::kOperator;
    case v1::Frame::MODULE:
      return Frame::Kind::kModule;
    default:
      return Frame::Kind::kMarker;
  }
}

}  // namespace

Producer::Producer(const v1::Chunk& first, Profile& profile)
    : start_(first.begin_ns()), capture_(profile.captures.size()) {
  // Unsigned, so that a damaged file's times wrap around.
  const v1::ClockOffset& measured = first.info().clock_offset();
  const std::uint64_t offset =
      first.info().has_clock_offset()
          ? measured.offset_ns()
          : static_cast<std::uint64_t>(first.clock().realtime_ns()) -
                first.clock().monotonic_ns();
  const Nanos realtime = std::clamp<Nanos>(
      static_cast<Nanos>(offset + first.begin_ns()), 0, kLatestTime);
  profile.captures.push_back({.start_realtime = realtime,
                              .remote_host = measured.host(),
                              .clock_error = measured.error_ns()});
  if (profile.start_realtime == 0) profile.start_realtime = realtime;
}

void Producer::add_tables(const v1::Chunk& chunk, Profile& profile) {
  StackTree& tree = profile.stacks;
  if (chunk.reset()) {
    strings_ = {""};
    frames_ = {tree.intern({.name = "[unknown]"})};
    stacks_ = {kEmptyStack};
    host_ = chunk.info().host();
  }
  for (const std::string& text : chunk.strings()) {
    strings_.push_back(valid_utf8(text));
  }
  for (const v1::Frame& frame : chunk.frames()) {
    frames_.push_back(tree.intern({
        .kind = to_kind(frame.kind()),
        .name = strings_[frame.name()],
        .qualified_name = strings_[frame.qualified_name()],
        .file = strings_[frame.file()],
        .line = static_cast<int>(frame.line()),
        .function_line = static_cast<int>(frame.function_line()),
        .library = strings_[frame.library()],
        .address = frame.address(),
        .inlined = frame.inlined(),
        .interpreter = frame.interpreter(),
        .model = strings_[frame.model()],
        .outer_classes = strings_[frame.outer_classes()],
        .jit = frame.jit(),
    }));
  }
  generated_.add(chunk, frames_, tree, profile.compiled);
  for (int i = 0; i < chunk.stack_parents_size(); ++i) {
    const std::uint32_t frame = chunk.stack_frames(i);
    stacks_.push_back(generated_.extend(
        tree.push(stacks_[chunk.stack_parents(i)], frames_[frame]), frame,
        tree));
  }
  for (const v1::CompileState& record : chunk.compile_states()) {
    update(profile.compiled.states[process(record.process(), profile)], record,
           stacks_);
  }
}

std::size_t Producer::process(std::uint32_t id, Profile& profile) {
  const auto [entry, added] =
      processes_.try_emplace(id, profile.processes.size());
  if (added) profile.processes.emplace_back().capture = capture_;
  return entry->second;
}

std::optional<std::size_t> Producer::known_process(std::uint32_t id) const {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return std::nullopt;
  return found->second;
}

std::uint32_t Producer::thread(std::uint32_t id, Profile& profile) {
  const auto [entry, added] = threads_.try_emplace(id, profile.threads.size());
  if (added) profile.threads.emplace_back().process = kNoProcess;
  return entry->second;
}

}  // namespace gpuprof::profile
