// PyTorch's memory snapshots, from their bytes to a report.
#include "tests/fuzz/mutators.h"
#include "tests/fuzz/reports.h"

namespace gpuprof::fuzz {
namespace {

Verdict report_on_snapshot_file(std::string_view input) {
  return verdict_of([&] { check_and_report(open_as_file(input), input); });
}

// These hold the same snapshot. The pickles are of Python's pickle.dumps().
Seeds snapshot_file_seeds() {
  return {read_source_file("tests/fuzz/seeds/snapshot.json"),
          read_source_file("tests/fuzz/seeds/snapshot-2.pickle"),
          read_source_file("tests/fuzz/seeds/snapshot-5.pickle")};
}

// Mostly changes in place to what looks like a number, which leave the file's
// form whole.
void mutate_snapshot(std::string& bytes, Random& random) {
  // The corpus soon holds little but refused files, which stay refused.
  static const Seeds kSeeds = snapshot_file_seeds();
  if (random() % 4 == 0) bytes = kSeeds[random() % kSeeds.size()];
  if (bytes.empty() || random() % 3 == 0) return mutate_bytes(bytes);
  const bool is_json = bytes.front() == '{';
  // In a pickle, the opcodes of integers and of references to earlier values.
  const std::size_t at = bytes.find_first_of(is_json ? "123456789" : "KMJh",
                                             random() % bytes.size());
  if (at >= bytes.size() - 1) return;
  if (is_json) {
    bytes[at] = static_cast<char>('1' + random() % 9);
  } else {
    bytes[at + 1] = static_cast<char>(random());
  }
}

const Registration kSnapshotFile({
    .name = "snapshot_file",
    .run = report_on_snapshot_file,
    .seeds = snapshot_file_seeds,
    .mutate = mutate_snapshot,
    .quick_runs = 1000,
    .min_accepted_share = 0.05,
});

}  // namespace
}  // namespace gpuprof::fuzz
