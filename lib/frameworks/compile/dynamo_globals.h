// Where a live process has torch.compile's records.
// tests/programs/framework_names.cpp lists each for the test against wheels.
#pragma once

#include <string_view>

#include "lib/frameworks/names.h"

namespace gpuprof::frameworks::compile {

inline constexpr std::string_view kUtils = "torch._dynamo.utils";
// By code object, why each of its graphs was refused at each recompile.
inline constexpr ModuleAttribute kGuardFailures = {kUtils, "guard_failures"};
inline constexpr ModuleAttribute kGraphBreaks = {kUtils, "graph_break_reasons"};
// Of the last 64 compiles.
inline constexpr ModuleAttribute kMetrics = {kUtils, "_compilation_metrics"};
inline constexpr ModuleAttribute kCounters = {kUtils, "counters"};
// For each code object that Dynamo has made, the one that it stands in for.
inline constexpr ModuleAttribute kOriginalCode = {kUtils, "orig_code_map"};
// By frame id, how many compiles have begun.
inline constexpr ModuleAttribute kCompileCounts = {
    "torch._dynamo.convert_frame", "FRAME_COMPILE_COUNTER"};
// Its `instance` has, for each code object that Dynamo has made, the globals
// that it has added for it.
inline constexpr ModuleAttribute kCleanupManager = {kUtils, "CleanupManager"};

}  // namespace gpuprof::frameworks::compile
