// What a fuzz target is made of. Each file in targets/ registers its own.
#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/error.h"
#include "lib/os/file.h"

// Ends the run, so that libFuzzer keeps the input.
#define FUZZ_REQUIRE(...) \
  ((__VA_ARGS__) ? void() \
                 : ::gpuprof::fuzz::fail(#__VA_ARGS__, __FILE__, __LINE__))

namespace gpuprof::fuzz {

using Random = std::mt19937_64;
using Seeds = std::vector<std::string>;

enum class Verdict { kAccepted, kRefused };

struct Target {
  std::string_view name;
  Verdict (*run)(std::string_view input);
  // `run` must accept each, so that a seed cannot go stale unnoticed.
  Seeds (*seeds)();
  // Null leaves it to libFuzzer, which changes bytes.
  void (*mutate)(std::string& input, Random& random) = nullptr;
  int quick_runs;
  std::size_t max_length = 4096;
  // A quick run fails if it hardly gets past the parser, or never troubles it.
  double min_accepted_share = 0.002;
  bool must_refuse_some = true;
};

// Define one at namespace scope for each target.
struct Registration {
  explicit Registration(const Target& target);
};

// Whether files that were found earlier are being run. A target that picks one
// of several paths for each input then takes them all.
bool is_replay();

[[noreturn]] void fail(const char* condition, const char* file, int line);

// For parsers that take a path.
class InputFile {
 public:
  explicit InputFile(std::string_view bytes);
  std::string path() const { return os::path_of(file_.get()); }

 private:
  os::Fd file_;
};

// `path` starts at the root of the source tree.
std::string read_source_file(const std::string& path);

// Calls `parse`, which may refuse only by an Error that names a remedy.
template <typename Parse>
Verdict verdict_of(const Parse& parse) {
  try {
    parse();
    return Verdict::kAccepted;
  } catch (const Error& error) {
    FUZZ_REQUIRE(!error.cause().empty() && !error.fix().empty());
    return Verdict::kRefused;
  }
}

}  // namespace gpuprof::fuzz
