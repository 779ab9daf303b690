// The --json outputs. Their keys are a contract: add, but never rename or
// remove.
#pragma once

#include "cli/analysis/rows.h"
#include "cli/export/output.h"

namespace gpuprof::cli {

void print_report_json(const analysis::View& view, analysis::Grouping grouping,
                       std::size_t limit, Output& output);
void print_dump_json(const analysis::View& view, Output& output);
void print_processes_json(const std::vector<analysis::Process>& processes,
                          Output& output);

}  // namespace gpuprof::cli
