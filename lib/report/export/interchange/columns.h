// What pprof and OTLP share: each holds a column of values for every metric.
#pragma once

#include <functional>
#include <string>

#include "lib/report/export/selection.h"

namespace gpuprof::report {

// With the view weighed by its own metric, and by each other that has any
// value.
void for_each_column(const analysis::View& view,
                     const std::function<void(const analysis::View&)>& visit);

std::string_view unit_in_columns(analysis::Metric metric);

// Readers merge functions by name, so this must tell them apart.
std::string function_name_of(const profile::Frame& frame);

}  // namespace gpuprof::report
