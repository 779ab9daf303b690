#include "agent/stream/snapshot_messages.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <string_view>

#include "lib/frameworks/allocator_snapshot.h"

namespace gpuprof::agent {
namespace {

constexpr std::size_t kPieceBytes = 1 << 20;
constexpr std::size_t kMaxBlocksInPiece = 32 << 10;

// Fields of AgentBatch.
constexpr protozero::pbf_tag_type kJsonField = 10;
constexpr protozero::pbf_tag_type kPieceField = 11;

std::string batch_with(protozero::pbf_tag_type field, std::string_view piece) {
  std::string batch;
  protozero::pbf_writer message(batch);
  message.add_bool(9, true);  // started
  message.add_bytes(field, piece.data(), piece.size());
  return batch;
}

std::string encode_stack(const std::vector<Snapshot::Frame>& frames) {
  std::string bytes;
  protozero::pbf_writer stack(bytes);
  for (const Snapshot::Frame& frame : frames) {
    protozero::pbf_writer record(stack, 1);
    record.add_bytes(1, frame.name);
    record.add_bytes(2, frame.file);
    record.add_uint32(3, frame.line);
  }
  return bytes;
}

std::string encode_segment(const Snapshot::Segment& segment,
                           std::span<const Snapshot::Block> blocks) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_uint32(1, segment.device);
  message.add_uint64(2, segment.address);
  message.add_uint64(3, segment.stream);
  message.add_bool(4, segment.small);
  message.add_bool(5, segment.expandable);
  message.add_packed_uint64(6, segment.pool_id.begin(), segment.pool_id.end());
  for (const Snapshot::Block& block : blocks) {
    protozero::pbf_writer record(message, 7);
    record.add_uint64(1, block.size);
    record.add_uint64(2, block.requested_size);
    record.add_uint32(3, block.state);
    record.add_uint32(4, block.stack);
  }
  return bytes;
}

// The agent can link no JSON library beside a job's own, and needs only these.
std::string json_of(std::uint64_t number) { return std::to_string(number); }

std::string json_of(std::string_view utf8) {
  std::string json = "\"";
  for (const char c : utf8) {
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < 0x20) {
      json += "\\u00";
      json += "0123456789abcdef"[c >> 4];
      json += "0123456789abcdef"[c & 15];
    } else {
      json += c;
    }
  }
  return json + '"';
}

std::string json_of(const Snapshot::Frame& frame) {
  return '[' + json_of(frame.name) + ',' + json_of(frame.file) + ',' +
         json_of(frame.line) + ']';
}

std::string json_of(const Snapshot::Block& block) {
  const std::string_view state =
      block.state == Snapshot::Block::kAllocated ? frameworks::kAllocatedBlock
      : block.state == Snapshot::Block::kFree    ? frameworks::kFreeBlock
                                              : frameworks::kPendingFreeBlock;
  return '[' + json_of(block.size) + ',' + json_of(block.requested_size) + ',' +
         json_of(state) + ',' + json_of(block.stack) + ']';
}

std::string json_of(const Snapshot::Segment& segment);

template <typename Item>
std::string json_of(const std::vector<Item>& items) {
  std::string json = "[";
  for (const Item& item : items) {
    if (json.size() > 1) json += ',';
    json += json_of(item);
  }
  return json + ']';
}

std::string json_of(const Snapshot::Segment& segment) {
  return R"({"device":)" + json_of(segment.device) + R"(,"address":)" +
         json_of(segment.address) + R"(,"stream":)" + json_of(segment.stream) +
         R"(,"segment_type":)" +
         json_of(segment.small ? frameworks::kSmallSegment
                               : frameworks::kLargeSegment) +
         R"(,"is_expandable":)" + (segment.expandable ? "true" : "false") +
         R"(,"segment_pool_id":[)" + json_of(segment.pool_id[0]) + ',' +
         json_of(segment.pool_id[1]) + R"(],"blocks":)" +
         json_of(segment.blocks) + '}';
}

}  // namespace

std::vector<std::string> encode_snapshot(const Snapshot& snapshot) {
  std::vector<std::string> batches;
  std::string piece;
  protozero::pbf_writer message(piece);
  const auto finish_piece = [&] {
    batches.push_back(batch_with(kPieceField, piece));
    piece.clear();
  };
  for (const auto& stack : snapshot.stacks) {
    if (piece.size() >= kPieceBytes) finish_piece();
    message.add_message(1, encode_stack(stack));
  }
  for (const Snapshot::Segment& segment : snapshot.segments) {
    if (piece.size() >= kPieceBytes) finish_piece();
    for (std::span rest = segment.blocks;;) {
      const auto blocks = rest.first(std::min(rest.size(), kMaxBlocksInPiece));
      message.add_message(2, encode_segment(segment, blocks));
      rest = rest.subspan(blocks.size());
      if (rest.empty()) break;
      finish_piece();
      message.add_bool(3, true);  // continues_segment
    }
  }
  message.add_bool(4, true);  // is_last
  if (!snapshot.error.empty()) message.add_bytes(5, snapshot.error);
  finish_piece();
  return batches;
}

std::vector<std::string> encode_snapshot_as_json(const Snapshot& snapshot) {
  const std::string json = snapshot.error.empty()
                               ? R"({"stacks":)" + json_of(snapshot.stacks) +
                                     R"(,"segments":)" +
                                     json_of(snapshot.segments) + '}'
                               : R"({"error":)" + json_of(snapshot.error) + '}';
  std::vector<std::string> batches;
  for (std::size_t at = 0; at < json.size(); at += kPieceBytes) {
    batches.push_back(
        batch_with(kJsonField, std::string_view(json).substr(at, kPieceBytes)));
  }
  return batches;
}

}  // namespace gpuprof::agent
