#include <catch2/catch.hpp>

#include "lib/capture/format.h"
#include "tests/unit/capture/sample_capture.h"

namespace gpuprof {
namespace {

// Three chunks of five samples, and the one that ends the capture.
struct Fixture {
  SampleCapture capture;
  std::string bytes =
      capture.add("a;b", 5, kSecond / 10).add("a;c", 10, kSecond / 10).finish();
};

}  // namespace

TEST_CASE_METHOD(Fixture, "a whole capture opens without a warning") {
  const profile::Profile profile = load_bytes(bytes);
  CHECK(samples_in(profile) == 15);
  CHECK(profile.duration == 1500 * kMillisecond);
  CHECK(profile.notices.empty());
}

TEST_CASE_METHOD(Fixture,
                 "a capture cut at any byte opens up to its last whole chunk, "
                 "with a warning") {
  REQUIRE(capture.pieces.size() == 5);
  CHECK_THROWS_WITH(load_bytes(""), "test is empty");
  std::size_t size = 1;
  std::size_t end = 0;
  for (std::size_t piece = 0; piece < capture.pieces.size(); ++piece) {
    for (end += capture.pieces[piece].size(); size < end; ++size) {
      const profile::Profile profile = load_bytes(bytes.substr(0, size));
      REQUIRE(samples_in(profile) == 5 * (std::max<std::size_t>(piece, 1) - 1));
      REQUIRE(profile.notices.size() == 1);
      REQUIRE_THAT(profile.notices[0].text, Catch::Contains("cut short"));
    }
  }
}

TEST_CASE_METHOD(Fixture,
                 "captures concatenate, even after one that was cut anywhere") {
  const std::string other =
      SampleCapture().add("d", 100, kMillisecond).finish();
  CHECK(samples_in(load_bytes(bytes + other)) == 115);
  CHECK(load_bytes(bytes + other).notices.empty());
  for (std::size_t size = capture.pieces[0].size() + 1; size < bytes.size();
       ++size) {
    const profile::Profile profile = load_bytes(bytes.substr(0, size) + other);
    REQUIRE(samples_in(profile) >= 100);
    REQUIRE_FALSE(profile.notices.empty());
  }
}

TEST_CASE_METHOD(
    Fixture,
    "chunks after a lost one are left out, since their names are unknown") {
  const auto& pieces = capture.pieces;
  const profile::Profile profile =
      load_bytes(pieces[0] + pieces[1] + pieces[3] + pieces[4]);
  CHECK(samples_in(profile) == 5);
  CHECK_THAT(profile.notices.at(0).text, Catch::Contains("damaged"));
}

TEST_CASE("a flipped bit costs 5 s at most, which count as not sampled") {
  SampleCapture capture;
  for (int i = 0; i < 40; ++i) {
    capture.add("root;leaf" + std::to_string(i), 50, 10 * kMillisecond);
  }
  const std::string bytes = capture.finish();
  std::size_t start = 0;
  for (const std::string& piece : capture.pieces) {
    std::string damaged = bytes;
    damaged[start + piece.size() / 2] ^= 4;
    start += piece.size();
    const profile::Profile profile = load_bytes(damaged);
    REQUIRE(samples_in(profile) >= 1500);
    REQUIRE_FALSE(profile.notices.empty());
    REQUIRE(profile.duration - profile.timing.unsampled_ns ==
            samples_in(profile) * 10 * kMillisecond);
  }
}

TEST_CASE("a negative weight, as version 0.1.0 wrote them, loses nothing") {
  const profile::Profile profile =
      load_bytes(SampleCapture()
                     .add("a", 1, 10 * kMillisecond)
                     .add({{-2 * kMillisecond, 302 * kMillisecond}})
                     .add("b", 100, 10 * kMillisecond)
                     .finish());
  CHECK(profile.notices.empty());
  CHECK(samples_in(profile) == 102);
  CHECK(profile.duration == 1310 * kMillisecond);
  CHECK(profile.timing.unsampled_ns == 300 * kMillisecond);
}

TEST_CASE_METHOD(Fixture, "the sizes that damage claims cost nothing") {
  using namespace std::string_literals;
  // 16 MiB packed, 64 MiB unpacked, and a block of a type that does not exist.
  const std::string claim = "CHNK\0\0\0\1\x28\xB5\x2F\xFD\xA4\0\0\0\4\6\0\0"s;
  capture::ChunkDecoder decoder;
  v1::Chunk chunk;
  CHECK_FALSE(decoder.decode(claim + std::string(1 << 24, '\0'), chunk));
  CHECK(decoder.wasted_bytes() < 2 * claim.size());

  std::string file = capture::file_header();
  for (int i = 0; i < 1000; ++i) file += claim;
  CHECK(samples_in(load_bytes(file + bytes)) == 15);
}

TEST_CASE_METHOD(Fixture, "other files and later formats are refused") {
  CHECK_THROWS_WITH(load_bytes("{\"traceEvents\": []}"),
                    Catch::Contains("not a gpuprof capture"));
  bytes[capture::kMagic.size()] = 2;
  CHECK_THROWS_WITH(load_bytes(bytes), Catch::Contains("format version 2"));
}

}  // namespace gpuprof
