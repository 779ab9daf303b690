// Reads the texts in which Dynamo notes what it did. Any text is safe to pass.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprof::frameworks::compile {

// One frame of a traceback.
struct TracedLine {
  std::string file;
  std::string function;
  int line = 0;
  std::string text = {};  // Without its indentation. Empty if unknown.

  auto operator<=>(const TracedLine&) const = default;
};
using Traceback = std::vector<TracedLine>;  // Outermost first.

Traceback parse_traceback(std::string_view text);

// "forward", also for the function that resumes it after a graph break.
std::string_view source_name(std::string_view function);

// "3/7": the eighth compile of the frame with the id 3.
struct CompileId {
  std::uint64_t frame = 0;
  std::uint64_t number = 0;

  auto operator<=>(const CompileId&) const = default;
};
std::optional<CompileId> parse_compile_id(std::string_view text);

struct GuardFailure {
  enum class Kind : std::uint8_t { kOther, kShape, kValue };

  CompileId refused = {};
  Kind kind = Kind::kOther;
  // What is guarded, or for kOther what was checked. It never has the values
  // compared, which differ at each failure and may be the job's data.
  std::string subject = {};
  Traceback read_at = {};
};
std::optional<GuardFailure> parse_guard_failure(std::string_view text);

// One line, for the reason of a graph break. The rest may quote values.
std::string break_summary(std::string_view reason);

bool tells_of_limit(std::string_view failure);
// The limit that such a text names.
std::optional<std::uint64_t> limit_in(std::string_view failure);

}  // namespace gpuprof::frameworks::compile
