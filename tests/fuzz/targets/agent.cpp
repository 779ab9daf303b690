// What an agent sends, from the daemon's first look at it to a report.
#include "daemon/agents/stream/agent_history.h"
#include "daemon/agents/stream/released_agent.h"
#include "tests/fuzz/mutators.h"
#include "tests/fuzz/reports.h"
#include "tests/unit/capture/sample_capture.h"

namespace gpuprof::fuzz {
namespace {

bool has_notice(const profile::Profile& profile, std::string_view word) {
  return std::ranges::any_of(profile.notices, [&](const auto& notice) {
    return notice.text.find(word) != std::string::npos;
  });
}

// Whatever an agent sends, the capture stays whole.
Verdict check_capture(SampleCapture& capture, std::string_view input) {
  const profile::Profile profile = open_as_file(capture.finish());
  FUZZ_REQUIRE(count_samples(profile) == 2);
  // The agent's own notices may say anything.
  FUZZ_REQUIRE(!has_notice(profile, "damaged") ||
               input.find("damaged") != input.npos);
  check_and_report(profile, input);
  return has_notice(profile, "nonsense") ? Verdict::kRefused
                                         : Verdict::kAccepted;
}

// The batches come twice: as they were sent, and as a capture gets them that
// joins late and wants only a part.
Verdict record_batches(std::string_view input) {
  const auto batches = messages_in<v1::AgentBatch>(input);
  SampleCapture capture;
  agents::AgentHistory history;
  for (const v1::AgentBatch& batch : batches) {
    history.add(batch);
    capture.add(batch);
  }
  capture.add("a", 2, kSecond);
  SampleCapture latecomer;
  for (const v1::AgentBatch& batch : history.replay()) latecomer.add(batch);
  for (v1::AgentBatch batch : batches) {
    capture.add(batch);
    history.add(batch);
    history.narrow(
        batch,
        {.from = 1500, .without_memory = true, .without_native_stacks = true});
    latecomer.add(batch);
    history.drop_events(batch);
  }
  FUZZ_REQUIRE(count_samples(
                   open_as_file(latecomer.add("a", 2, kSecond).finish())) == 2);
  return check_capture(capture, input);
}

Seeds batch_seeds() {
  const auto of_gpu = from_text<v1::AgentBatch>(
      read_source_file("tests/fuzz/seeds/agent_batch.txtpb"));
  v1::AgentBatch of_memory = of_gpu;
  v1::Events& events = *of_memory.mutable_events();
  events.mutable_types(0)->set_kind(v1::EventType::ALLOCATION);
  events.mutable_types(1)->set_kind(v1::EventType::OUT_OF_MEMORY);
  events.set_amount(1, 1 << 30);
  return {input_of<v1::AgentBatch>({of_gpu}),
          input_of<v1::AgentBatch>({of_memory})};
}

const Registration kAgentBatches({
    .name = "agent_batches",
    .run = record_batches,
    .seeds = batch_seeds,
    .mutate = mutate_messages<v1::AgentBatch>,
    .quick_runs = 700,
    .min_accepted_share = 0.05,
});

SampleCapture& add_snapshot(SampleCapture& capture,
                            const std::vector<v1::AgentSnapshot>& pieces) {
  v1::AgentBatch batch;
  for (const v1::AgentSnapshot& piece : pieces) {
    *batch.mutable_snapshot_piece() = piece;
    capture.add(batch, &piece == &pieces.back());
  }
  return capture.add("a", 2, kSecond);
}

sampling::Options asking_for_snapshot() {
  sampling::Options options;
  options.snapshot = true;
  return options;
}

Verdict record_snapshot(std::string_view input) {
  SampleCapture capture(asking_for_snapshot());
  return check_capture(
      add_snapshot(capture, messages_in<v1::AgentSnapshot>(input)), input);
}

Seeds snapshot_seeds() {
  return {input_of<v1::AgentSnapshot>(
      {from_text<v1::AgentSnapshot>(
           R"(stacks { frames { name: "f" file: "own.py" line: 3 } }
              segments { address: 4096 pool_id: [0, 0]
                         blocks { size: 512 requested_size: 500 state: ALLOCATED } })"),
       from_text<v1::AgentSnapshot>(
           R"(segments { pool_id: [0, 0] blocks { size: 512 } }
              continues_segment: true is_last: true)")})};
}

const Registration kSnapshot({
    .name = "agent_snapshot",
    .run = record_snapshot,
    .seeds = snapshot_seeds,
    .mutate = mutate_messages<v1::AgentSnapshot>,
    .quick_runs = 300,
});

// The agent of gpuprof 0.1.0 sends its snapshot as JSON.
Verdict record_json_snapshot(std::string_view input) {
  v1::AgentBatch batch;
  batch.set_snapshot(std::string(input));
  agents::ReleasedAgentAdapter adapter(1, true);
  adapter.adapt(batch);
  const auto result = adapter.finish();
  FUZZ_REQUIRE(input.empty() || result.snapshot || result.failure);
  if (!result.snapshot) return Verdict::kRefused;
  SampleCapture capture(asking_for_snapshot());
  return check_capture(
      add_snapshot(capture, {result.snapshot->snapshot_piece()}), input);
}

const Registration kJsonSnapshot({
    .name = "agent_json_snapshot",
    .run = record_json_snapshot,
    .seeds =
        [] {
          return Seeds{
              R"({"stacks":[[["f","own.py",3]]],"segments":[{"device":0,)"
              R"("address":4096,"stream":0,"segment_type":"large",)"
              R"("blocks":[[512,500,"active_allocated",0]]}]})"};
        },
    .quick_runs = 3000,
});

}  // namespace
}  // namespace gpuprof::fuzz
