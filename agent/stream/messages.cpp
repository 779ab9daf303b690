#include "agent/stream/messages.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "agent/stream/notice_wording.h"

namespace gpuprof::agent {
namespace {

using protozero::pbf_writer;

void add_number(pbf_writer& message, protozero::pbf_tag_type field,
                std::uint64_t value) {
  if (value != 0) message.add_uint64(field, value);
}

template <typename Value>
void add_column(pbf_writer& message, protozero::pbf_tag_type field,
                const std::vector<Event>& events, std::string& scratch,
                Value value_of) {
  if (events.empty()) return;
  scratch.resize(
      std::max(scratch.size(), events.size() * protozero::max_varint_length));
  char* end = scratch.data();
  for (const Event& event : events) {
    end += protozero::add_varint_to_buffer(end, value_of(event));
  }
  message.add_bytes(field, scratch.data(), end - scratch.data());
}

template <typename Field>
auto deltas_of(Field Event::*field) {
  return [field, last = std::uint64_t{0}](const Event& event) mutable {
    const auto value = static_cast<std::uint64_t>(event.*field);
    return protozero::encode_zigzag64(
        static_cast<std::int64_t>(value - std::exchange(last, value)));
  };
}

void add_events(pbf_writer message, const Batch& batch) {
  for (const EventType& type : batch.definitions.types) {
    pbf_writer record(message, 2);
    record.add_uint32(1, type.kind);
    add_number(record, 2, type.name);
    add_number(record, 3, type.device);
    add_number(record, 4, type.stream);
    add_number(record, 5, type.graph);
    add_number(record, 8, type.group);
    add_number(record, 9, type.group_description);
    add_number(record, 10, type.dtype);
    add_number(record, 11, type.peer);
    add_number(record, 12, type.has_kernels);
    if (type.kind != EventType::kKernel) continue;
    record.add_packed_uint32(6, type.grid.begin(), type.grid.end());
    record.add_packed_uint32(7, type.block.begin(), type.block.end());
  }
  std::string scratch;
  const std::vector<Event>& events = batch.events;
  add_column(message, 3, events, scratch,
             [](const Event& event) { return event.type; });
  add_column(message, 4, events, scratch,
             [](const Event& event) { return event.stack; });
  add_column(message, 5, events, scratch,
             [](const Event& event) { return event.tid; });
  add_column(message, 6, events, scratch, deltas_of(&Event::start));
  add_column(message, 7, events, scratch,
             [](const Event& event) { return event.end - event.start; });
  add_column(message, 8, events, scratch, deltas_of(&Event::id));
  add_column(message, 9, events, scratch,
             [](const Event& event) { return event.amount; });
  add_number(message, 10, batch.dropped_gpu);
  add_number(message, 11, batch.dropped_host);
  add_number(message, 12, batch.unfinished_gpu);
}

// Protobuf refuses a message with a string that is not UTF-8.
std::string ascii(std::string text) {
  for (char& c : text) {
    if (static_cast<unsigned char>(c) >= 0x80) c = '?';
  }
  return text;
}

}  // namespace

std::optional<Request> decode_request(std::string_view bytes) {
  using protozero::tag_and_type;
  using Wire = protozero::pbf_wire_type;
  Request request;
  request.python_version.major = 3;
  try {
    for (protozero::pbf_reader message(bytes.data(), bytes.size());
         message.next();) {
      switch (message.tag_and_type()) {
        case tag_and_type(1, Wire::length_delimited):
          request.token = message.get_bytes();
          break;
        case tag_and_type(2, Wire::varint):
          request.limit = message.get_int64();
          break;
        case tag_and_type(3, Wire::varint):
          request.native_stacks = message.get_uint64() != 0;
          break;
        case tag_and_type(4, Wire::fixed64):
          request.python_runtime = message.get_fixed64();
          break;
        case tag_and_type(5, Wire::varint):
          request.python_version.minor = message.get_int32();
          break;
        case tag_and_type(6, Wire::varint):
          request.python_version.patch = message.get_int32();
          break;
        case tag_and_type(7, Wire::varint):
          request.python_version.free_threaded = message.get_uint64() != 0;
          break;
        case tag_and_type(8, Wire::varint):
          request.memory = message.get_uint64() != 0;
          break;
        case tag_and_type(9, Wire::varint):
          request.snapshot = message.get_uint64() != 0;
          break;
        case tag_and_type(10, Wire::varint):
          request.reads_snapshot_pieces = message.get_uint64() != 0;
          break;
        case tag_and_type(11, Wire::varint):
          request.operators = message.get_uint64() != 0;
          break;
        case tag_and_type(12, Wire::varint):
          request.shapes = message.get_uint64() != 0;
          break;
        case tag_and_type(13, Wire::varint):
          request.collectives = message.get_uint64() != 0;
          break;
        default:
          message.skip();
      }
    }
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  return request;
}

void encode_batch(const Batch& batch, std::string& bytes) {
  const Definitions& definitions = batch.definitions;
  pbf_writer message(bytes);
  add_number(message, 1, batch.generation);
  for (const std::string& text : definitions.strings) {
    message.add_bytes(2, text);
  }
  for (const Frame& frame : definitions.frames) {
    pbf_writer record(message, 3);
    record.add_uint32(1, frame.kind);
    add_number(record, 2, frame.name);
    add_number(record, 3, frame.qualified_name);
    add_number(record, 4, frame.file);
    if (frame.line == Frame::kInJit) {
      record.add_bool(14, true);
    } else {
      add_number(record, 5, frame.line);
    }
    add_number(record, 8, frame.address);
    add_number(record, 11, frame.function_line);
  }
  message.add_packed_uint32(4, definitions.stack_parents.begin(),
                            definitions.stack_parents.end());
  message.add_packed_uint32(5, definitions.stack_frames.begin(),
                            definitions.stack_frames.end());
  add_events(pbf_writer(message, 6), batch);
  for (const Device& device : batch.devices) {
    pbf_writer record(message, 7);
    add_number(record, 2, device.ordinal);
    record.add_string(3, device.uuid);
    record.add_string(4, ascii(device.name));
    record.add_string(5, "NVIDIA");
  }
  for (const Notice& notice : batch.notices) {
    pbf_writer record(message, 8);
    const Wording wording = word(notice);
    record.add_string(1, ascii(wording.text));
    record.add_string(2, ascii(wording.fix));
    record.add_enum(4, static_cast<std::int32_t>(notice.code));
  }
  add_number(message, 9, batch.started ? 1 : 0);
}

}  // namespace gpuprof::agent
