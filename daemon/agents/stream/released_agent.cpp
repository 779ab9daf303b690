#include "daemon/agents/stream/released_agent.h"

#include <simdjson.h>

#include <algorithm>

#include "lib/capture/notices.h"
#include "lib/control/limits.h"
#include "lib/frameworks/allocator_snapshot.h"

namespace gpuprof::agents {
namespace {

// Its conversions throw where the type is another.
using Json = simdjson::dom::element;

constexpr std::size_t kMaxNesting = 8;

void read_stack(Json frames, v1::AgentSnapshot::Stack& stack) {
  for (const Json fields : frames.get_array()) {
    v1::AgentSnapshot::Frame& frame = *stack.add_frames();
    frame.set_name(std::string(fields.at(0).get_string().value()));
    frame.set_file(std::string(fields.at(1).get_string().value()));
    frame.set_line(std::max<std::int64_t>(fields.at(2).get_int64(), 0));
  }
}

void read_block(Json fields, v1::Snapshot::Block& block) {
  block.set_size(fields.at(0).get_uint64());
  block.set_requested_size(fields.at(1).get_uint64());
  const std::string_view state = fields.at(2);
  block.set_state(
      state == frameworks::kAllocatedBlock ? v1::Snapshot::Block::ALLOCATED
      : state == frameworks::kFreeBlock    ? v1::Snapshot::Block::FREE
                                           : v1::Snapshot::Block::PENDING_FREE);
  // Clamped, so that an index that is out of range stays so.
  block.set_stack(
      std::min<std::uint64_t>(fields.at(3).get_uint64(), UINT32_MAX));
}

void read_segment(Json json, v1::Snapshot::Segment& segment) {
  segment.set_device(json["device"].get_uint64());
  segment.set_address(json["address"].get_uint64());
  segment.set_stream(json["stream"].get_uint64());
  segment.set_small(json["segment_type"].get_string().value() ==
                    frameworks::kSmallSegment);
  // Older releases of PyTorch lack these two.
  const auto expandable = json["is_expandable"];
  segment.set_expandable(expandable.is_bool() && expandable.get_bool().value());
  const auto pool = json["segment_pool_id"];
  for (const std::size_t part : {0, 1}) {
    segment.add_pool_id(pool.is_array() ? pool.at(part).get_uint64().value()
                                        : 0);
  }
  for (const Json fields : json["blocks"].get_array()) {
    read_block(fields, *segment.add_blocks());
  }
}

// Throws if the JSON is not as proto/agent.proto describes it.
void read_snapshot(std::string_view text, v1::AgentSnapshot& snapshot) {
  simdjson::dom::parser parser;
  if (parser.allocate(text.size(), kMaxNesting) != simdjson::SUCCESS) {
    throw std::bad_alloc();
  }
  const Json json = parser.parse(text.data(), text.size());
  snapshot.set_is_last(true);
  if (const auto error = json["error"]; error.is_string()) {
    snapshot.set_error(std::string(error.get_string().value()));
    return;
  }
  for (const Json frames : json["stacks"].get_array()) {
    read_stack(frames, *snapshot.add_stacks());
  }
  for (const Json segment : json["segments"].get_array()) {
    read_segment(segment, *snapshot.add_segments());
  }
}

}  // namespace

void ReleasedAgentAdapter::adapt(v1::AgentBatch& batch) {
  for (v1::Notice& notice : *batch.mutable_notices()) {
    notice.set_code(static_cast<v1::Notice::Code>(
        capture::code_of_notice(notice.code(), notice.text())));
  }
  if (batch.snapshot().empty()) return;
  if (wants_snapshot_ && json_.size() <= control::kMaxSnapshotBytes) {
    json_ += batch.snapshot();
  }
  batch.clear_snapshot();
}

ReleasedAgentAdapter::Result ReleasedAgentAdapter::finish() const {
  using Failed = notices::SnapshotFailed;
  if (json_.empty()) return {};
  if (json_.size() > control::kMaxSnapshotBytes) {
    return {.failure = Failed{pid_, Failed::Reason::kTooLarge}};
  }
  try {
    v1::AgentBatch batch;
    read_snapshot(json_, *batch.mutable_snapshot_piece());
    return {.snapshot = std::move(batch)};
  } catch (const std::exception&) {
    return {.failure = Failed{pid_, Failed::Reason::kInvalid}};
  }
}

}  // namespace gpuprof::agents
