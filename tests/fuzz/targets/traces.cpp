// PyTorch's traces, from their bytes to a report.
#include <zlib.h>

#include <algorithm>
#include <array>

#include "tests/fuzz/mutators.h"
#include "tests/fuzz/reports.h"

namespace gpuprof::fuzz {
namespace {

Verdict report_on_trace(std::string_view input) {
  return verdict_of([&] { check_and_report(open_as_file(input), input); });
}

// Mostly changes that leave JSON more or less whole, and so reach past the
// parser.
void mutate_json(std::string& text, Random& random) {
  constexpr std::array kPieces = {"9",
                                  "99999999999999",
                                  "4611686018427386",
                                  "-",
                                  "e18",
                                  ".",
                                  "\"",
                                  "\\",
                                  "\\ud800",
                                  "[",
                                  "]",
                                  "{",
                                  "}",
                                  ",",
                                  ":",
                                  "\n",
                                  "null"};
  if (text.empty() || random() % 3 == 0) return mutate_bytes(text);
  const std::size_t at = random() % text.size();
  if (random() % 4 == 0) {
    const std::size_t start = text.find("\n{", at);
    const std::size_t end = text.find("},\n", start);
    // Repeats an event.
    if (end != text.npos) {
      text.insert(start, text.substr(start, end + 2 - start));
    }
    return;
  }
  const std::size_t near_digit =
      std::min({text.find_first_of("0123456789", at), at + 20, text.size()});
  text.insert(near_digit, kPieces[random() % kPieces.size()]);
}

Seeds trace_seeds() {
  std::string text = read_source_file("tests/fuzz/seeds/trace.json");
  const InputFile packed("");
  gzFile file = gzopen(packed.path().c_str(), "w");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return {text, os::read_file(packed.path()).value()};
}

const Registration kTrace({
    .name = "trace",
    .run = report_on_trace,
    .seeds = trace_seeds,
    .mutate = mutate_json,
    .quick_runs = 1000,
    .min_accepted_share = 0.5,
});

}  // namespace
}  // namespace gpuprof::fuzz
