// The --json outputs. Their keys are a contract: add, but never rename or
// remove.
#pragma once

#include "lib/analysis/query/table.h"
#include "lib/report/output.h"

namespace gpuprof::report {

void print_report_json(const analysis::View& view,
                       const analysis::TableOptions& options, Output& output);
void print_dump_json(const analysis::View& view, Output& output);
void print_processes_json(const std::vector<profile::Process>& processes,
                          Output& output);

}  // namespace gpuprof::report
