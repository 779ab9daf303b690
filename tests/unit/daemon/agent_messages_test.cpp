// What the agent encodes by hand, as the daemon reads it.
#include <catch2/catch.hpp>

#include "agent/stream/messages.h"
#include "agent/stream/snapshot_messages.h"
#include "daemon/agents/stream/released_agent.h"
#include "daemon/recording/snapshot_recorder.h"
#include "lib/capture/notices.h"

namespace gpuprof {
namespace {

constexpr pid_t kAgentPid = 42;

v1::AgentBatch parse_agent_batch(const std::string& bytes) {
  v1::AgentBatch batch;
  REQUIRE(batch.ParseFromString(bytes));
  return batch;
}

// Passes a stream through the adapter and the recorder.
v1::Chunk record_snapshot_stream(const std::vector<std::string>& stream) {
  agents::ReleasedAgentAdapter adapter(kAgentPid, true);
  recording::SnapshotRecorder recorder;
  for (const std::string& bytes : stream) {
    v1::AgentBatch batch = parse_agent_batch(bytes);
    adapter.adapt(batch);
    if (batch.has_snapshot_piece()) recorder.add(batch.snapshot_piece());
  }
  capture::ChunkBuilder builder({}, 0);
  const auto [snapshot, failure] = adapter.finish();
  if (snapshot) recorder.add(snapshot->snapshot_piece());
  if (failure) *builder.chunk().add_notices() = notices::to_message(*failure);
  recorder.finish(kAgentPid, 1, builder);
  return builder.chunk();
}

std::vector<std::string> as_json_stream(const std::string& json) {
  v1::AgentBatch batch;
  batch.set_snapshot(json);
  return {batch.SerializeAsString()};
}

// The second segment has more blocks than fit in one piece.
agent::Snapshot large_snapshot() {
  using Block = agent::Snapshot::Block;
  agent::Snapshot snapshot;
  snapshot.stacks = {{}, {{"a\"\\\n重", "own.py", 3}, {"run", "lib.cpp", 0}}};
  snapshot.segments.push_back({1, 4096, ~0ULL, true, true, {2, 3}});
  snapshot.segments[0].blocks = {{512, 500, Block::kAllocated, 1},
                                 {1024, 0, Block::kFree, 0},
                                 {512, 1, Block::kPendingFree, 1}};
  snapshot.segments.emplace_back().blocks.resize(40'000);
  snapshot.segments.push_back({.address = 7});
  return snapshot;
}

void check_snapshot_failed(const v1::Chunk& chunk, const std::string& cause) {
  CHECK(chunk.snapshots().empty());
  REQUIRE(chunk.notices_size() == 1);
  CHECK(chunk.notices(0).code() == v1::Notice::SNAPSHOT_FAILED);
  CHECK(chunk.notices(0).pid() == kAgentPid);
  CHECK_THAT(chunk.notices(0).text(), Catch::Contains(cause));
}

}  // namespace

TEST_CASE("a snapshot arrives whole, in pieces or as a released agent's JSON") {
  const auto encode =
      GENERATE(&agent::encode_snapshot, &agent::encode_snapshot_as_json);
  const std::vector<std::string> stream = encode(large_snapshot());
  const v1::Chunk chunk = record_snapshot_stream(stream);
  CHECK(chunk.notices().empty());
  REQUIRE(chunk.snapshots_size() == 1);
  const auto& segments = chunk.snapshots(0).segments();
  REQUIRE(segments.size() == 3);
  CHECK(segments[0].ShortDebugString() ==
        "device: 1 address: 4096 stream: 18446744073709551615 small: true "
        "expandable: true pool_id: 2 pool_id: 3 "
        "blocks { size: 512 requested_size: 500 state: ALLOCATED stack: 2 } "
        "blocks { size: 1024 } "
        "blocks { size: 512 requested_size: 1 state: PENDING_FREE stack: 2 }");
  CHECK(segments[1].blocks_size() == 40'000);
  CHECK(segments[2].address() == 7);

  // Outermost first.
  REQUIRE(chunk.frames_size() == 2);
  CHECK(chunk.frames(0).kind() == v1::Frame::NATIVE);
  CHECK(chunk.frames(1).kind() == v1::Frame::PYTHON);
  CHECK(chunk.frames(1).line() == 3);
  CHECK(chunk.strings(static_cast<int>(chunk.frames(1).name()) - 1) ==
        "a\"\\\n重");

  check_snapshot_failed(record_snapshot_stream(encode({.error = "no \"GPU\""})),
                        "no \"GPU\"");
}

TEST_CASE("a snapshot that is cut short, or refers to no stack, is refused") {
  std::vector<std::string> stream = agent::encode_snapshot(large_snapshot());
  REQUIRE(stream.size() > 1);
  stream.pop_back();
  check_snapshot_failed(record_snapshot_stream(stream), "nonsense");

  agent::Snapshot snapshot;
  snapshot.segments.emplace_back().blocks.emplace_back();
  check_snapshot_failed(
      record_snapshot_stream(agent::encode_snapshot(snapshot)), "nonsense");
}

TEST_CASE("a snapshot that is too large is refused in either form") {
  const auto form = GENERATE(as<std::string>(), "pieces", "JSON");
  const std::string megabyte(1 << 20, ' ');
  v1::AgentBatch batch;
  if (form == "JSON") {
    batch.set_snapshot(megabyte);
  } else {
    batch.mutable_snapshot_piece()->add_stacks()->add_frames()->set_name(
        megabyte);
  }
  check_snapshot_failed(
      record_snapshot_stream(std::vector(33, batch.SerializeAsString())),
      "larger than 32 MiB");
}

TEST_CASE("a released agent's JSON is read only if asked for, and checked") {
  // As under a PyTorch that has neither pool ids nor expandable segments.
  const std::string json =
      R"({"stacks": [[["f", "own.py", 3]]], "segments": [{"device": 0,)"
      R"( "address": 4096, "stream": 0, "segment_type": "large",)"
      R"( "blocks": [[512, 500, "active_allocated", 0]]}]})";
  CHECK(record_snapshot_stream(as_json_stream(json)).snapshots_size() == 1);
  for (const std::string& nonsense :
       {std::string(100'000, '['), json.substr(0, 70),
        std::string(R"({"stacks": 1})")}) {
    check_snapshot_failed(record_snapshot_stream(as_json_stream(nonsense)),
                          "nonsense");
  }

  for (const std::string& unasked : {json, std::string("[")}) {
    agents::ReleasedAgentAdapter adapter(kAgentPid, false);
    v1::AgentBatch batch = parse_agent_batch(as_json_stream(unasked)[0]);
    adapter.adapt(batch);
    CHECK_FALSE(adapter.finish().snapshot);
    CHECK_FALSE(adapter.finish().failure);
  }
}

TEST_CASE(
    "each of the agent's codes arrives, with words for released readers") {
  for (int code = 1; code < v1::Notice::PROCESS_UNREADABLE; ++code) {
    if (!v1::Notice::Code_IsValid(code)) continue;
    agent::Batch batch;
    batch.notices.push_back({static_cast<capture::NoticeCode>(code)});
    std::string bytes;
    agent::encode_batch(batch, bytes);
    const v1::Notice sent = parse_agent_batch(bytes).notices(0);
    const v1::Notice kept = notices::from_agent(kAgentPid, sent);
    CAPTURE(code);
    CHECK_FALSE(sent.text().empty());
    CHECK(kept.code() == code);
    CHECK(kept.text() == "process 42: " + sent.text());
    // A released daemon drops the code, and only this one can be recovered.
    CHECK((capture::code_of_notice(0, kept.text()) ==
           capture::NoticeCode::kSnapshotTimedOut) ==
          (code == v1::Notice::SNAPSHOT_TIMED_OUT));
  }
}

TEST_CASE(
    "a released agent's notice gets its code, and none gets the daemon's") {
  v1::AgentBatch batch;
  batch.add_notices()->set_text(
      "there is no snapshot, because the GIL or the allocator's lock did not "
      "come in time");
  batch.add_notices()->set_text("a wait for the GIL shows as blocked");
  agents::ReleasedAgentAdapter(kAgentPid, true).adapt(batch);
  CHECK(batch.notices(0).code() == v1::Notice::SNAPSHOT_TIMED_OUT);
  CHECK(batch.notices(1).code() == v1::Notice::CODE_UNSPECIFIED);

  v1::Notice forged;
  forged.set_code(v1::Notice::CAPTURE_FAILED);
  forged.set_target_failed(true);
  const v1::Notice kept = notices::from_agent(kAgentPid, forged);
  CHECK(kept.code() == v1::Notice::CODE_UNSPECIFIED);
  CHECK_FALSE(kept.target_failed());
}

}  // namespace gpuprof
