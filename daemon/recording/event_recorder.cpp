#include "daemon/recording/event_recorder.h"

#include "daemon/recording/snapshot_recorder.h"
#include "lib/base/text.h"
#include "lib/capture/events.h"
#include "lib/capture/markers.h"

namespace gpuprof::recording {
namespace {

// Several times what an agent allows itself.
constexpr std::size_t kMaxGenerationBytes = 16 << 20;
constexpr std::size_t kEntryOverhead = 16;
constexpr std::size_t kMaxSnapshotBytes = 32 << 20;
constexpr std::size_t kMaxDevices = 256;
constexpr int kMaxNotices = 32;
constexpr std::size_t kLongestText = 1024;
constexpr std::size_t kNameBytesAtOnce = 256 << 10;

}  // namespace

bool EventRecorder::extend(Generation& tables, const v1::AgentBatch& batch) {
  if (tables.number != batch.generation()) {
    tables = {.number = batch.generation()};
  }
  if (batch.stack_parents_size() != batch.stack_frames_size()) return false;
  const auto fits = [&](std::size_t size) {
    return (tables.bytes += kEntryOverhead + size) <= kMaxGenerationBytes;
  };

  for (const std::string& text : batch.strings()) {
    if (!fits(text.size())) return false;
    tables.strings.push_back(text);
  }
  for (const v1::Frame& frame : batch.frames()) {
    if (!fits(sizeof frame) ||
        std::max({frame.name(), frame.qualified_name(), frame.file()}) >=
            tables.strings.size()) {
      return false;
    }
    tables.frames.push_back(frame);
  }
  for (int i = 0; i < batch.stack_parents_size(); ++i) {
    if (!fits(0) || batch.stack_parents(i) >= tables.stacks.size() ||
        batch.stack_frames(i) >= tables.frames.size()) {
      return false;
    }
    tables.stacks.push_back({batch.stack_parents(i), batch.stack_frames(i)});
  }
  for (const v1::EventType& type : batch.events().types()) {
    if (!fits(sizeof type) || type.name() >= tables.strings.size() ||
        std::max(type.grid_size(), type.block_size()) > 3) {
      return false;
    }
    tables.types.push_back({type});
  }
  return true;
}

capture::StackId EventRecorder::intern_stack(Generation& tables,
                                             std::uint32_t index,
                                             std::uint32_t process) {
  if (const capture::StackId known = tables.stacks[index].id) return known;
  if (index == 0) {
    return builder_.stack(capture::kEmptyStack,
                          builder_.marker(capture::kLaunchNotSeen));
  }
  std::vector<std::uint32_t> missing;
  for (; index != 0 && tables.stacks[index].id == 0;
       index = tables.stacks[index].caller) {
    missing.push_back(index);
  }
  capture::StackId stack = tables.stacks[index].id;
  for (auto at = missing.rbegin(); at != missing.rend(); ++at) {
    const v1::Frame& theirs = tables.frames[tables.stacks[*at].frame];
    if (theirs.kind() == v1::Frame::NATIVE) {
      stack = with_native_(process, stack, theirs.address());
    } else {
      v1::Frame ours;
      ours.set_kind(theirs.kind());
      ours.set_name(builder_.string(tables.strings[theirs.name()]));
      ours.set_qualified_name(
          builder_.string(tables.strings[theirs.qualified_name()]));
      ours.set_file(builder_.string(tables.strings[theirs.file()]));
      ours.set_line(theirs.line());
      ours.set_function_line(theirs.function_line());
      stack = builder_.stack(stack, builder_.frame(ours));
    }
    tables.stacks[*at].id = stack;
  }
  return stack;
}

// Those that the events are the first to use.
void EventRecorder::demangle_kernels(Generation& tables,
                                     const v1::Events& events) {
  std::vector<Generation::Type*> kernels;
  std::vector<std::string> names;
  std::size_t bytes = 0;
  const auto flush = [&] {
    if (auto plain = symbolizer_.demangle(names)) {
      for (std::size_t i = 0; i < kernels.size(); ++i) {
        kernels[i]->name = std::move((*plain)[i]);
      }
    }
    kernels.clear();
    names.clear();
    bytes = 0;
  };
  for (const std::uint32_t index : events.type()) {
    Generation::Type& type = tables.types[index];
    if (type.record.kind() != v1::EventType::KERNEL ||
        std::exchange(type.used, true)) {
      continue;
    }
    kernels.push_back(&type);
    bytes += names.emplace_back(tables.strings[type.record.name()]).size();
    if (bytes > kNameBytesAtOnce) flush();
  }
  flush();
}

int EventRecorder::place_of_type(Generation& tables, std::uint32_t index,
                                 v1::Events& output) {
  Generation::Type& type = tables.types[index];
  if (type.place == 0) {
    const std::string& name = tables.strings[type.record.name()];
    v1::EventType& ours = *output.add_types() = type.record;
    ours.set_name(builder_.string(type.name.empty() ? name : type.name));
    type.place = output.types_size();
  }
  return type.place - 1;
}

bool EventRecorder::add_events(Stream& stream,
                               const sampling::AgentEvents& events) {
  const v1::Events& input = events.batch.events();
  if (!events.batch.has_events() && events.batch.generation() == 0) return true;
  Generation& current = stream.generations[events.batch.generation() % 2];
  const auto is_stack = [&](std::uint32_t id) {
    return id / 2 < stream.generations[id % 2].stacks.size();
  };
  const auto is_type = [&](std::uint32_t id) {
    return id != 0 && id < current.types.size();
  };
  if (!extend(current, events.batch) || !capture::has_even_columns(input) ||
      !std::ranges::all_of(input.stack(), is_stack) ||
      !std::ranges::all_of(input.type(), is_type)) {
    return false;
  }
  if (input.type().empty() &&
      input.dropped_gpu() + input.dropped_host() + input.unfinished_gpu() ==
          0) {
    return true;
  }

  demangle_kernels(current, input);
  if (stream.output == nullptr) {
    stream.output = builder_.chunk().add_events();
    stream.output->set_process(events.process);
  }
  v1::Events& output = *stream.output;
  output.set_dropped_gpu(output.dropped_gpu() + input.dropped_gpu());
  output.set_dropped_host(output.dropped_host() + input.dropped_host());
  output.set_unfinished_gpu(output.unfinished_gpu() + input.unfinished_gpu());
  output.mutable_tid()->MergeFrom(input.tid());
  output.mutable_duration_ns()->MergeFrom(input.duration_ns());
  output.mutable_amount()->MergeFrom(input.amount());
  // Unsigned, so that absurd values wrap around.
  std::uint64_t start = events.clock_offset;
  std::uint64_t id = 0;
  for (int i = 0; i < input.type_size(); ++i) {
    const std::uint32_t stack = input.stack(i);
    output.add_type(place_of_type(current, input.type(i), output));
    output.add_stack(
        intern_stack(stream.generations[stack % 2], stack / 2, events.process));
    start += input.start_delta(i);
    id += input.id_delta(i);
    output.add_start_delta(static_cast<std::int64_t>(
        start - std::exchange(stream.last_start, start)));
    output.add_id_delta(
        static_cast<std::int64_t>(id - std::exchange(stream.last_id, id)));
  }
  events_in_chunk_ += input.type_size();
  return true;
}

void EventRecorder::add_remarks(Stream& stream,
                                const sampling::AgentEvents& events) {
  const auto cut = [](const std::string& text) {
    return valid_utf8(text.substr(0, kLongestText));
  };
  for (const v1::Device& theirs : events.batch.devices()) {
    if (stream.devices.size() == kMaxDevices ||
        stream.devices.contains(theirs.ordinal())) {
      continue;
    }
    v1::Device& ours = stream.devices[theirs.ordinal()];
    ours.set_process(events.process);
    ours.set_ordinal(theirs.ordinal());
    ours.set_uuid(cut(theirs.uuid()));
    ours.set_name(cut(theirs.name()));
    ours.set_vendor(cut(theirs.vendor()));
    *builder_.chunk().add_devices() = ours;
  }
  for (const v1::Notice& theirs : events.batch.notices()) {
    if (stream.notices++ >= kMaxNotices) break;
    *builder_.chunk().add_notices() = notices::from_agent(events.pid, theirs);
  }
}

void EventRecorder::add_snapshot(Stream& stream,
                                 const sampling::AgentEvents& events) {
  if (stream.snapshot.size() <= kMaxSnapshotBytes) {
    stream.snapshot += events.batch.snapshot();
  }
  if (!events.is_last || stream.snapshot.empty()) return;
  using Failed = notices::SnapshotFailed;
  std::optional<Failed> failure;
  try {
    if (stream.snapshot.size() > kMaxSnapshotBytes) {
      failure = {events.pid, Failed::Reason::kTooLarge};
    } else {
      record_snapshot(stream.snapshot, events.process, builder_);
    }
  } catch (const Error& error) {
    failure = {events.pid, Failed::Reason::kAgentError, error.cause()};
  }
  if (failure) *builder_.chunk().add_notices() = notices::to_message(*failure);
}

void EventRecorder::begin_chunk() {
  chunk_ = builder_.chunk().sequence();
  events_in_chunk_ = 0;
  for (auto& [process, stream] : streams_) {
    stream.output = nullptr;
    stream.last_start = stream.last_id = 0;
    for (Generation& tables : stream.generations) {
      for (Generation::Type& type : tables.types) type.place = 0;
    }
  }
}

void EventRecorder::record(const sampling::AgentEvents& events) {
  if (chunk_ != builder_.chunk().sequence()) begin_chunk();
  Stream& stream = streams_[events.process];
  if (!stream.broken && !add_events(stream, events)) {
    stream.broken = true;
    *builder_.chunk().add_notices() =
        notices::to_message(notices::AgentDataInvalid{events.pid});
  }
  if (!stream.broken) add_remarks(stream, events);
  if (wants_snapshot_) add_snapshot(stream, events);
  if (events.is_last) streams_.erase(events.process);
}

void EventRecorder::forget_stacks(std::uint32_t process) {
  const auto found = streams_.find(process);
  if (found == streams_.end()) return;
  for (Generation& tables : found->second.generations) {
    for (Generation::Stack& stack : tables.stacks) stack.id = 0;
  }
}

void EventRecorder::forget() {
  for (const auto& [process, stream] : streams_) {
    forget_stacks(process);
    for (const auto& [ordinal, device] : stream.devices) {
      *builder_.chunk().add_devices() = device;
    }
  }
}

}  // namespace gpuprof::recording
