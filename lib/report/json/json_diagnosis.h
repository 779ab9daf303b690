// The parts of the --json outputs that come from a diagnosis.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/analysis/diagnosis.h"

namespace gpuprof::report {

using Json = nlohmann::ordered_json;

// A whole number where it is one.
inline Json microseconds(Nanos time) {
  return time % kMicrosecond == 0
             ? Json(time / kMicrosecond)
             : Json(static_cast<double>(time) / kMicrosecond);
}

template <typename T>
Json to_json(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// With empty values for null.
Json place_of(const profile::Frame* place);

Json findings_of(const analysis::View& view,
                 std::span<const analysis::Finding> all);
Json steps_of(const analysis::View& view, std::span<const analysis::Steps> all);
Json compiles_of(const analysis::View& view,
                 std::span<const analysis::CompileTime> all);
Json gpus_of(const analysis::View& view,
             std::span<const analysis::IdleTime> idle);
Json ranks_of(const analysis::View& view, std::span<const analysis::Job> jobs);

}  // namespace gpuprof::report
