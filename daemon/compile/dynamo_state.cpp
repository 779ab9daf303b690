#include "daemon/compile/dynamo_state.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "daemon/compile/current_lines.h"
#include "lib/cpython/builtins/builtins.h"
#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/compile/dynamo_globals.h"

namespace gpuprof::compile {
namespace {

namespace dynamo = frameworks::compile;

constexpr std::size_t kMaxFunctions = 256;
constexpr std::size_t kMaxBreaks = 512;
constexpr std::size_t kMaxBreakFrames = 32;
constexpr std::size_t kMaxMetrics = 64;
constexpr std::size_t kMaxTransformedCodes = 1 << 16;
// Each recompile notes one failure for each graph that the function has.
constexpr std::size_t kRecentFailures = 24;

std::optional<dynamo::GuardFailure> commonest_failure(sampling::JobObjects& job,
                                                      Address list) {
  std::map<std::string, int> counts;
  std::optional<dynamo::GuardFailure> commonest;
  int most = 0;
  for (const Address text : list_tail(*job, list, kRecentFailures)) {
    auto failure = dynamo::parse_guard_failure(job.text(text));
    if (!failure) continue;
    const int count = ++counts[failure->subject];
    if (count < most) continue;
    most = count;
    commonest = std::move(failure);
  }
  return commonest;
}

// How the last compiles have ended.
struct Outcomes {
  std::set<dynamo::CompileId> ended;
  std::set<std::uint64_t> frames_at_limit;
  std::vector<GraphBreak> skips;
};

std::optional<GraphBreak> skip_in(sampling::JobObjects& job, Address metrics,
                                  std::string_view reason) {
  const auto field = [&](std::string_view name) {
    return job->attribute(metrics, name);
  };
  const std::string file = job.text(field(dynamo::kFailFile));
  const auto line = job.number(field(dynamo::kFailLine));
  if (file.empty() || !line) return std::nullopt;
  // The failure may lie in a function that the compiled one calls.
  const std::string name = function_around(job, file, static_cast<int>(*line));
  if (name.empty()) return std::nullopt;
  return GraphBreak{{{file, name, static_cast<int>(*line)}},
                    dynamo::break_summary(reason),
                    true};
}

Outcomes read_outcomes(sampling::JobObjects& job) {
  Outcomes outcomes;
  for (const Address metrics :
       deque_tail(*job, job.global(dynamo::kMetrics), kMaxMetrics)) {
    const auto text = [&](std::string_view name) {
      return job.text(job->attribute(metrics, name));
    };
    const std::string id_text = text(dynamo::kCompileId);
    const auto id = dynamo::parse_compile_id(id_text);
    if (!id) continue;
    outcomes.ended.insert(*id);
    const std::string type = text(dynamo::kFailType);
    if (type.empty()) continue;
    const std::string reason = text(dynamo::kFailReason);
    std::optional<GraphBreak> skip = type == dynamo::kUnsupported
                                         ? skip_in(job, metrics, reason)
                                         : std::nullopt;
    // The oldest record is freed by the next compile, which reuses its memory.
    if (text(dynamo::kCompileId) != id_text) continue;
    if (dynamo::tells_of_limit(reason)) {
      outcomes.frames_at_limit.insert(id->frame);
    } else if (skip) {
      outcomes.skips.push_back(std::move(*skip));
    }
  }
  return outcomes;
}

std::map<std::uint64_t, std::uint64_t> compiles_by_frame(
    sampling::JobObjects& job) {
  std::map<std::uint64_t, std::uint64_t> counts;
  for (const auto& entry : job.entries(job.global(dynamo::kCompileCounts))) {
    if (job.is_spent()) break;
    const auto frame = job.number(entry.key);
    const auto count = job.number(entry.value);
    if (frame && count) counts[*frame] = *count;
  }
  return counts;
}

// The highest limit that any function has hit.
std::optional<std::uint64_t> limit_that_was_hit(sampling::JobObjects& job) {
  const Address refusals = job.value_in(
      job.entries(job.global(dynamo::kCounters)), dynamo::kRefusals);
  std::optional<std::uint64_t> highest;
  for (const auto& entry : job.entries(refusals)) {
    if (job.is_spent()) break;
    const std::string reason = job.text(entry.key);
    if (!dynamo::tells_of_limit(reason)) continue;
    highest = std::max(highest, dynamo::limit_in(reason));
  }
  return highest;
}

// By code object.
std::map<Address, std::uint64_t> graph_counts(sampling::JobObjects& job) {
  const auto entries = job.entries(
      job->attribute(job.global(dynamo::kOriginalCode), dynamo::kEntries));
  if (entries.size() > kMaxTransformedCodes) return {};
  std::map<Address, std::uint64_t> counts;
  for (const auto& entry : entries) ++counts[entry.value];
  return counts;
}

std::vector<RecompiledFunction> read_functions(
    sampling::JobObjects& job,
    const std::map<std::uint64_t, std::uint64_t>& compiles,
    const Outcomes& outcomes) {
  auto failures = job.entries(job.global(dynamo::kGuardFailures));
  if (failures.empty()) return {};
  failures.resize(std::min(failures.size(), kMaxFunctions));
  const std::optional<std::uint64_t> limit = limit_that_was_hit(job);
  auto graphs = limit ? graph_counts(job) : std::map<Address, std::uint64_t>();

  std::vector<RecompiledFunction> functions;
  for (const auto& entry : failures) {
    auto function = job.function(entry.key);
    auto guard = commonest_failure(job, entry.value);
    if (!function || !guard) continue;
    const std::uint64_t frame = guard->refused.frame;
    RecompiledFunction& found = functions.emplace_back(RecompiledFunction{
        .function = std::move(*function), .guard = std::move(*guard)});
    found.hit_limit = outcomes.frames_at_limit.contains(frame);
    const auto begun = compiles.find(frame);
    if (begun == compiles.end() || begun->second < 2) continue;
    const std::uint64_t count = begun->second;
    if (!outcomes.ended.contains({frame, count - 1})) {
      found.is_compiling =
          !found.hit_limit && outcomes.ended.contains({frame, count - 2});
      // Later compiles have pushed out its records. But it has all the graphs
      // that it may have, and one more compile has given none.
      found.hit_limit |= !found.is_compiling && limit &&
                         graphs[entry.key] >= *limit &&
                         graphs[entry.key] < count;
    }
    found.compiles = found.hit_limit ? count - 1 : count;
  }
  return functions;
}

dynamo::Traceback read_frame_summaries(sampling::JobObjects& job,
                                       Address list) {
  dynamo::Traceback traceback;
  for (const Address frame : list_tail(*job, list, kMaxBreakFrames)) {
    std::string file = job.text(member(*job, frame, "filename"));
    const std::string name = job.text(member(*job, frame, "name"));
    const auto line = job.number(member(*job, frame, "lineno"));
    if (file.empty() || name.empty() || !line) return {};
    traceback.push_back({std::move(file),
                         std::string(dynamo::source_name(name)),
                         static_cast<int>(*line)});
  }
  return traceback;
}

// Dynamo notes a break again at each recompile, and in each function on the way
// to it.
std::vector<GraphBreak> read_breaks(sampling::JobObjects& job,
                                    std::vector<GraphBreak> skips) {
  std::vector<GraphBreak> noted = std::move(skips);
  for (const Address entry :
       list_tail(*job, job.global(dynamo::kGraphBreaks), kMaxBreaks)) {
    noted.push_back(
        {read_frame_summaries(job, job->attribute(entry, dynamo::kBreakStack)),
         dynamo::break_summary(
             job.text(job->attribute(entry, dynamo::kBreakReason)))});
  }
  std::vector<GraphBreak> breaks;
  std::set<std::tuple<std::string, int, std::string>> seen;
  for (GraphBreak& one : noted) {
    if (one.traceback.empty() || one.reason.empty()) continue;
    const dynamo::TracedLine& place = one.traceback.back();
    if (seen.emplace(place.file, place.line, one.reason).second) {
      breaks.push_back(std::move(one));
    }
  }
  return breaks;
}

}  // namespace

DynamoState read_dynamo_state(sampling::JobObjects& job) {
  // In this order, a compile that begins meanwhile cannot look like one whose
  // record is lost.
  const auto compiles = compiles_by_frame(job);
  Outcomes outcomes = read_outcomes(job);
  DynamoState state;
  state.functions = read_functions(job, compiles, outcomes);
  state.breaks = read_breaks(job, std::move(outcomes.skips));
  return state;
}

}  // namespace gpuprof::compile
