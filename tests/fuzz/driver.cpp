// libFuzzer's entry points, for whichever target the first argument names.
#include <fmt/core.h>
#include <google/protobuf/stubs/logging.h>
#include <sys/mman.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "tests/fuzz/mutators.h"
#include "tests/fuzz/target.h"

namespace gpuprof::fuzz {
namespace {

constexpr const char* kUsage = R"(usage:
  fuzzer --list                     Each target, and the length of its quick run
  fuzzer TARGET --seeds FOLDER      Writes its seeds
  fuzzer TARGET [-FLAG...] FOLDER   Fuzzes, with libFuzzer's flags
  fuzzer TARGET FILE...             Runs inputs that were found earlier
)";

struct Run {
  const Target* target = nullptr;
  bool is_replay = false;
  std::int64_t accepted = 0;
  std::int64_t refused = 0;
} this_run;

std::map<std::string_view, Target>& all_targets() {
  static std::map<std::string_view, Target> targets;
  return targets;
}

void write_seeds(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  int number = 0;
  for (const std::string& seed : this_run.target->seeds()) {
    const auto path = folder / fmt::format("seed-{}", number++);
    std::ofstream(path, std::ios::binary) << seed;
    if (seed.size() > this_run.target->max_length ||
        this_run.target->run(seed) != Verdict::kAccepted) {
      fmt::print(stderr, "{} is too long, or was refused\n", path.string());
      std::_Exit(1);
    }
  }
}

void check_verdicts() {
  const Target& target = *this_run.target;
  const std::int64_t runs = this_run.accepted + this_run.refused;
  if (runs < target.quick_runs) return;
  fmt::print(stderr, "{}: accepted {} of {}\n", target.name, this_run.accepted,
             runs);
  // A long run dwells on what is rare, and most of that is refused.
  if (runs > 2 * target.quick_runs) return;
  if (this_run.accepted < runs * target.min_accepted_share ||
      (target.must_refuse_some && this_run.refused == 0)) {
    fmt::print(stderr, "Those are too few, or too many, to test much.\n");
    std::_Exit(1);
  }
}

// Returns the arguments for libFuzzer, or exits.
std::vector<std::string> start(std::vector<std::string> words) {
  if (words.size() == 2 && words[1] == "--list") {
    for (const auto& [name, target] : all_targets()) {
      fmt::print("{} {}\n", name, target.quick_runs);
    }
    std::exit(0);
  }
  if (words.size() < 3 || !all_targets().contains(words[1])) {
    fmt::print(stderr, "{}", kUsage);
    std::exit(2);
  }
  this_run.target = &all_targets().at(words[1]);
  google::protobuf::SetLogHandler(nullptr);
  if (words.size() == 4 && words[2] == "--seeds") {
    write_seeds(words[3]);
    std::exit(0);
  }
  this_run.is_replay = std::filesystem::is_regular_file(words.back());
  std::atexit(check_verdicts);
  words[1] = fmt::format("-max_len={}", this_run.target->max_length);
  return words;
}

}  // namespace

Registration::Registration(const Target& target) {
  FUZZ_REQUIRE(all_targets().emplace(target.name, target).second);
}

bool is_replay() { return this_run.is_replay; }

void fail(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: this does not hold: {}\n", file, line, condition);
  std::abort();
}

InputFile::InputFile(std::string_view bytes)
    : file_(::memfd_create("input", MFD_CLOEXEC)) {
  FUZZ_REQUIRE(os::write_all(file_.get(), bytes));
}

std::string read_source_file(const std::string& path) {
  return os::read_file(GPUPROF_SOURCE "/" + path).value();
}

extern "C" {

int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  static std::vector<std::string> words = start({*argv, *argv + *argc});
  (*argv)[1] = words[1].data();
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Verdict verdict =
      this_run.target->run({reinterpret_cast<const char*>(data), size});
  ++(verdict == Verdict::kAccepted ? this_run.accepted : this_run.refused);
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                    std::size_t max_size, unsigned seed) {
  if (this_run.target->mutate == nullptr) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  std::string input(reinterpret_cast<char*>(data), size);
  Random random(seed);
  this_run.target->mutate(input, random);
  if (input.empty() || input.size() > max_size) return size;
  return input.copy(reinterpret_cast<char*>(data), max_size);
}
}

}  // namespace gpuprof::fuzz
