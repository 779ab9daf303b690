// What Dynamo has noted about a process's recompiles and graph breaks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/sampling/job_objects.h"
#include "lib/frameworks/compile/dynamo_text.h"

namespace gpuprof::compile {

struct RecompiledFunction {
  sampling::JobFunction function;
  std::uint64_t compiles = 0;  // Zero if unknown.
  bool is_compiling = false;
  bool hit_limit = false;
  frameworks::compile::GuardFailure guard = {};
};

struct GraphBreak {
  frameworks::compile::Traceback traceback;
  std::string reason;
  bool skips_function = false;

  auto operator<=>(const GraphBreak&) const = default;
};

struct DynamoState {
  std::vector<RecompiledFunction> functions;
  std::vector<GraphBreak> breaks;
};

// It leaves out whatever does not have the form that we know.
DynamoState read_dynamo_state(sampling::JobObjects& job);

}  // namespace gpuprof::compile
