#include <catch2/catch.hpp>

#include "tests/unit/sample_capture.h"

namespace gpuprof {

TEST_CASE("tables that grow too large start anew, and nothing is lost by it") {
  constexpr int kStacks = 600;
  SampleCapture capture;
  for (int i = 0; i < kStacks; ++i) {
    capture.add("root;" + std::string(60'000, 'f') + std::to_string(i), 2,
                kSecond / 20);
  }

  const analysis::Profile whole = load_bytes(capture.finish());
  CHECK(whole.notices.empty());
  CHECK(whole.cells.size() == kStacks);
  CHECK(std::ranges::count(whole.cells, 2U, &analysis::Cell::samples) ==
        kStacks);

  // So a ring of chunks can lose its oldest.
  std::string newest = capture.pieces.front();
  for (const std::string& piece : std::span(capture.pieces).subspan(2)) {
    newest += piece;
  }
  const analysis::Profile rest = load_bytes(newest);
  CHECK(samples_in(rest) > 0);
  CHECK(rest.threads.at(0).name == "worker");
  CHECK_FALSE(rest.notices.empty());
}

}  // namespace gpuprof
