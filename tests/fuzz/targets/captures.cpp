// Capture files, from their bytes to a report.
#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include "lib/capture/format.h"
#include "lib/capture/reader.h"
#include "tests/fuzz/mutators.h"
#include "tests/fuzz/reports.h"
#include "tests/unit/capture/sample_capture.h"

namespace gpuprof::fuzz {
namespace {

constexpr std::size_t kLongestRecording = 32 << 10;  // Uncompressed.

// Patches fall on the chunks of a capture with 15 samples.
Verdict open_damaged_capture(std::string_view input) {
  static const std::string sound = SampleCapture()
                                       .add("a;b", 5, kSecond / 10)
                                       .add("a;c", 10, kSecond / 10)
                                       .finish();
  std::string bytes = sound;
  for (const Patch& patch : patches_in(input)) {
    patch.apply(std::span(bytes).subspan(capture::kFileHeaderSize));
  }
  const profile::Profile profile = open_as_file(bytes);
  FUZZ_REQUIRE(count_samples(profile) <= 15);
  if (!profile.notices.empty()) return Verdict::kRefused;
  FUZZ_REQUIRE(count_samples(profile) == 15);
  return Verdict::kAccepted;
}

const Registration kDamagedCapture({
    .name = "damaged_capture",
    .run = open_damaged_capture,
    .seeds = patch_seeds,
    .mutate = mutate_patches,
    .quick_runs = 1000,
    .max_length = 64,
    .min_accepted_share = 0,  // Chunks have checksums.
});

// Unlike patches, these bytes can be cut, spliced and repeated.
const Registration kCaptureFile({
    .name = "capture_file",
    .run =
        [](std::string_view input) {
          return verdict_of([&] { open_as_file(input); });
        },
    .seeds =
        [] {
          return Seeds{
              SampleCapture().add("a;b", 10, kSecond / 10).finish(),
              read_source_file("tests/fixtures/format-1-events.gpuprof")};
        },
    .quick_runs = 500,
});

// The chunks are changed before they are compressed, so their checksums hold.
Verdict report_on_chunks(std::string_view input) {
  std::string file = capture::file_header();
  for (const v1::Chunk& chunk : messages_in<v1::Chunk>(input)) {
    file += capture::encode_chunk(chunk);
  }
  const profile::Profile profile = open_as_file(file);
  check_and_report(profile, input);
  return profile.cells.empty() ? Verdict::kRefused : Verdict::kAccepted;
}

std::string chunks_of(const std::string& file) {
  std::istringstream input(file);
  capture::Reader reader(input, "seed");
  std::vector<v1::Chunk> chunks;
  // A recorder draws its id at random, which would make each run differ.
  std::map<std::uint64_t, std::uint64_t> producers;
  for (v1::Chunk chunk; reader.next(chunk);) {
    chunk.set_producer(
        producers.try_emplace(chunk.producer(), producers.size() + 1)
            .first->second);
    chunks.push_back(chunk);
  }
  return input_of(chunks);
}

Seeds chunk_seeds() {
  return {
      input_of<v1::Chunk>({from_text<v1::Chunk>(
          read_source_file("tests/fuzz/seeds/chunk.txtpb"))}),
      chunks_of(SampleCapture()
                    .add("a;b", 5, kSecond / 10)
                    .add("a;c", 10, kSecond / 10)
                    .finish()),
      chunks_of(read_source_file("tests/fixtures/format-1-events.gpuprof"))};
}

const Registration kChunks({
    .name = "chunks",
    .run = report_on_chunks,
    .seeds = chunk_seeds,
    .mutate = mutate_messages<v1::Chunk>,
    .quick_runs = 1000,
    .max_length = 8192,
    .min_accepted_share = 0.2,
});

// Captures of real jobs reach the detectors, but each run takes long.
Seeds recorded_seeds() {
  std::set<std::string> seeds;
  for (const auto& file : std::filesystem::directory_iterator(
           GPUPROF_SOURCE "/tests/fixtures/findings")) {
    if (file.path().extension() != ".gpuprof") continue;
    std::string seed = chunks_of(os::read_file(file.path()).value());
    if (seed.size() <= kLongestRecording) seeds.insert(std::move(seed));
  }
  FUZZ_REQUIRE(!seeds.empty());
  return {seeds.begin(), seeds.end()};
}

const Registration kRecordedChunks({
    .name = "recorded_chunks",
    .run = report_on_chunks,
    .seeds = recorded_seeds,
    .mutate = mutate_messages<v1::Chunk>,
    .quick_runs = 50,
    .max_length = kLongestRecording,
    .min_accepted_share = 0.2,
    .must_refuse_some = false,
});

}  // namespace
}  // namespace gpuprof::fuzz
