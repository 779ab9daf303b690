#include "daemon/recording/event_recorder.h"

#include "lib/base/text.h"
#include "lib/capture/events.h"
#include "lib/capture/markers.h"

namespace gpuprof::recording {
namespace {

// Several times the size at which an agent starts a new generation.
constexpr std::size_t kMaxGenerationBytes = 16 << 20;
constexpr std::size_t kEntryOverhead = 16;
constexpr std::size_t kMaxDevices = 256;
constexpr int kMaxNotices = 32;
constexpr std::size_t kLongestText = 1024;
constexpr std::size_t kNameBytesAtOnce = 256 << 10;

}  // namespace

bool EventRecorder::extend(Generation& generation,
                           const v1::AgentBatch& batch) {
  if (generation.number != batch.generation()) {
    generation = {.number = batch.generation()};
  }
  capture::Tables& tables = generation.tables;
  if (!tables.extend(batch, kMaxGenerationBytes - generation.type_bytes)) {
    return false;
  }
  std::vector<capture::StackId>& module_stacks = generation.module_stacks;
  for (auto id = static_cast<capture::StackId>(module_stacks.size());
       tables.has_stack(id); ++id) {
    const auto [caller, frame] = tables.stack(id);
    module_stacks.push_back(tables.frame(frame).kind() == v1::Frame::MODULE
                                ? id
                                : module_stacks[caller]);
  }
  for (const v1::EventType& type : batch.events().types()) {
    generation.type_bytes += kEntryOverhead + sizeof type;
    if (tables.bytes() + generation.type_bytes > kMaxGenerationBytes ||
        !tables.has_string(capture::last_string_of(type)) ||
        std::max(type.grid_size(), type.block_size()) > 3) {
      return false;
    }
    generation.types.push_back({type});
  }
  return true;
}

void EventRecorder::name_modules(Stream& stream,
                                 const sampling::AgentEvents& events) {
  if (!stream.modules) return;
  // By an agent's id of a stack that ends in a module.
  std::unordered_map<std::uint32_t, Nanos> earliest;
  for (capture::Event event : capture::EventReader(events.batch.events())) {
    event.shift(events.clock_offset);
    const std::uint32_t parity = event.stack % 2;
    const Generation& generation = stream.generations[parity];
    for (capture::StackId at = generation.module_stacks[event.stack / 2];
         at != capture::kEmptyStack;
         at = generation.module_stacks[generation.tables.stack(at).caller]) {
      const auto [entry, added] =
          earliest.try_emplace(2 * at + parity, event.start);
      if (!added && entry->second <= event.start) break;
      entry->second = event.start;
    }
  }
  if (earliest.empty()) return;
  std::vector<AgentModules::Use> uses;
  uses.reserve(earliest.size());
  for (const auto& [id, time] : earliest) {
    const capture::Tables& tables = stream.generations[id % 2].tables;
    const v1::Frame& frame = tables.frame(tables.stack(id / 2).frame);
    uses.push_back(
        {frame.address(), tables.string(frame.qualified_name()), time});
  }
  if (stream.modules->decide(uses)) forget_stacks(events.process);
}

capture::StackId EventRecorder::intern_stack(Stream& stream, std::uint32_t id,
                                             std::uint32_t process) {
  Generation& generation = stream.generations[id % 2];
  const std::uint32_t index = id / 2;
  if (index == 0) {
    return builder_.stack(capture::kEmptyStack,
                          builder_.marker(capture::kLaunchNotSeen));
  }
  // An agent knows native code and modules by their addresses. We name them
  // here.
  return generation.translator.translate(
      generation.tables, index, builder_,
      [&](capture::StackId caller,
          const v1::Frame& frame) -> std::optional<capture::StackId> {
        if (frame.kind() == v1::Frame::MODULE && stream.modules) {
          const models::ModuleName name = stream.modules->name(
              frame.address(),
              generation.tables.string(frame.qualified_name()));
          return builder_.stack(caller, module_frame(name, builder_));
        }
        if (frame.kind() != v1::Frame::NATIVE) return std::nullopt;
        return with_native_(process, caller, frame.address());
      });
}

// Demangles the names of the kernels that these events are the first to use.
void EventRecorder::demangle_kernels(Generation& generation,
                                     const v1::Events& events) {
  std::vector<Generation::Type*> kernels;
  std::vector<std::string> names;
  std::size_t bytes = 0;
  const auto flush = [&] {
    if (auto plain = symbolizer_.demangle(names)) {
      for (std::size_t i = 0; i < kernels.size(); ++i) {
        kernels[i]->demangled = std::move((*plain)[i]);
      }
    }
    kernels.clear();
    names.clear();
    bytes = 0;
  };
  for (const std::uint32_t index : events.type()) {
    Generation::Type& type = generation.types[index];
    if (type.record.kind() != v1::EventType::KERNEL ||
        std::exchange(type.used, true)) {
      continue;
    }
    kernels.push_back(&type);
    bytes +=
        names.emplace_back(generation.tables.string(type.record.name())).size();
    if (bytes > kNameBytesAtOnce) flush();
  }
  flush();
}

int EventRecorder::place_of_type(Generation& generation, std::uint32_t index,
                                 v1::Events& output) {
  Generation::Type& type = generation.types[index];
  if (type.place == 0) {
    const std::string& name = generation.tables.string(type.record.name());
    v1::EventType& ours = *output.add_types() = type.record;
    ours.set_name(
        builder_.string(type.demangled.empty() ? name : type.demangled));
    const auto translated = [&](capture::StringId id) {
      return builder_.string(generation.tables.string(id));
    };
    ours.set_group(translated(ours.group()));
    ours.set_group_description(translated(ours.group_description()));
    ours.set_dtype(translated(ours.dtype()));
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
    return stream.generations[id % 2].tables.has_stack(id / 2);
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
  name_modules(stream, events);
  if (!stream.output) {
    stream.output.emplace(*builder_.chunk().add_events());
    stream.output->message().set_process(events.process);
  }
  v1::Events& output = stream.output->message();
  output.set_dropped_gpu(output.dropped_gpu() + input.dropped_gpu());
  output.set_dropped_host(output.dropped_host() + input.dropped_host());
  output.set_unfinished_gpu(output.unfinished_gpu() + input.unfinished_gpu());
  for (capture::Event event : capture::EventReader(input)) {
    event.type = place_of_type(current, event.type, output);
    if (output.types(static_cast<int>(event.type)).kind() ==
        v1::EventType::COLLECTIVE_WORK) {
      event.stack = capture::kEmptyStack;
    } else {
      event.stack = intern_stack(stream, event.stack, events.process);
    }
    event.shift(events.clock_offset);
    stream.output->add(event);
  }
  events_in_chunk_ += input.type_size();
  return true;
}

void EventRecorder::add_devices_and_notices(
    Stream& stream, const sampling::AgentEvents& events) {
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

void EventRecorder::begin_chunk() {
  chunk_ = builder_.chunk().sequence();
  events_in_chunk_ = 0;
  for (auto& [process, stream] : streams_) {
    stream.output.reset();
    for (Generation& generation : stream.generations) {
      for (Generation::Type& type : generation.types) type.place = 0;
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
  if (!stream.broken) add_devices_and_notices(stream, events);
  if (wants_snapshot_ && events.batch.has_snapshot_piece()) {
    stream.snapshot.add(events.batch.snapshot_piece());
  }
  if (!events.is_last) return;
  stream.snapshot.finish(events.pid, events.process, builder_);
  streams_.erase(events.process);
}

void EventRecorder::forget_stacks(std::uint32_t process) {
  const auto found = streams_.find(process);
  if (found == streams_.end()) return;
  for (Generation& generation : found->second.generations) {
    generation.translator.forget();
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
