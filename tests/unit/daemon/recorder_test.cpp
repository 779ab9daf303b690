#include <catch2/catch.hpp>
#include <random>

#include "daemon/sampling/loop/pacer.h"
#include "tests/unit/capture/sample_capture.h"

namespace gpuprof {

TEST_CASE("tables that grow too large start anew, and nothing is lost by it") {
  constexpr int kStacks = 600;
  SampleCapture capture;
  for (int i = 0; i < kStacks; ++i) {
    capture.add("root;" + std::string(60'000, 'f') + std::to_string(i), 2,
                kSecond / 20);
  }

  const profile::Profile whole = load_bytes(capture.finish());
  CHECK(whole.notices.empty());
  CHECK(whole.cells.size() == kStacks);
  CHECK(std::ranges::count(whole.cells, 2U, &profile::Cell::samples) ==
        kStacks);

  // So a ring of chunks can lose its oldest.
  std::string newest = capture.pieces.front();
  for (const std::string& piece : std::span(capture.pieces).subspan(2)) {
    newest += piece;
  }
  const profile::Profile rest = load_bytes(newest);
  CHECK(samples_in(rest) > 0);
  CHECK(rest.threads.at(0).name == "worker");
  CHECK_FALSE(rest.notices.empty());
}

TEST_CASE("whatever delays and pauses there were, the reader takes it all") {
  std::mt19937_64 random(3);
  const auto up_to = [&](Nanos most) {
    return std::uniform_int_distribution<Nanos>(0, most)(random);
  };
  for (int round = 0; round < 60; ++round) {
    const double rate = std::array{1, 100, 1000, 100'000}[round % 4];
    const auto period = static_cast<Nanos>(kSecond / rate);
    sampling::Pacer pacer(0, rate, {.pause = round % 3 == 0 ? 0.001 : 0.02},
                          round);
    SampleCapture capture;
    v1::Losses losses;
    Nanos sampled = 0;
    constexpr int kBatches = 20;
    constexpr int kTicks = 10;
    for (int batch = 0; batch < kBatches; ++batch) {
      std::vector<sampling::Tick> ticks;
      for (int tick = 0; tick < kTicks; ++tick) {
        // Just under a period late leaves the next tick due in the past.
        const Nanos delay = std::array{Nanos{0}, period - up_to(period / 4),
                                       up_to(2 * kSecond)}[random() % 3];
        const Nanos pause = random() % 20 == 0 ? up_to(5 * kMillisecond) : 0;
        ticks.push_back(pacer.tick(std::max(pacer.due() + delay, pacer.last()),
                                   pause, 0, losses));
        REQUIRE(std::min(ticks.back().weight, ticks.back().unsampled) >= 0);
        sampled += ticks.back().weight;
      }
      capture.add("root;leaf" + std::to_string(random() % 5), 0, 0).add(ticks);
    }

    const profile::Profile profile = load_bytes(capture.finish());
    REQUIRE(profile.notices.empty());
    REQUIRE(samples_in(profile) == kBatches * kTicks);
    REQUIRE(profile.duration == pacer.last());
    REQUIRE(profile.timing.unsampled_ns ==
            static_cast<std::uint64_t>(profile.duration - sampled));
  }
}

TEST_CASE("a snapshot is recorded only if it was asked for") {
  const auto load = [](bool is_wanted, bool is_whole) {
    sampling::Options options;
    options.snapshot = is_wanted;
    v1::AgentBatch message;
    message.mutable_snapshot_piece()->set_is_last(is_whole);
    return load_bytes(SampleCapture(options).add(message, true).finish());
  };
  CHECK(load(true, true).snapshots == 1);
  CHECK(load(false, true).snapshots == 0);
  CHECK(load(false, false).notices.empty());
  CHECK_THAT(load(true, false).notices.at(0).text, Catch::Contains("nonsense"));
}

TEST_CASE("a notice keeps its code, or gets it if a released daemon wrote it") {
  const bool has_code = GENERATE(true, false);
  v1::AgentBatch message;
  v1::Notice& notice = *message.add_notices();
  if (has_code) {
    notice.set_code(v1::Notice::SNAPSHOT_TIMED_OUT);
  } else {
    notice.set_text(
        "there is no snapshot, because the GIL or the allocator's lock did not "
        "come in time");
  }
  CHECK(load_bytes(SampleCapture().add(message, true).finish())
            .notices.at(0)
            .code == capture::NoticeCode::kSnapshotTimedOut);
}

}  // namespace gpuprof
