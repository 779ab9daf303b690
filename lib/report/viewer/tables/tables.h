// What the page is told. Times are nanoseconds from the start of a process's
// capture, and -1 stands for an unknown number.
#pragma once

#include "lib/analysis/diagnosis.h"
#include "lib/report/export/writers.h"
#include "lib/report/viewer/scope.h"

namespace gpuprof::report::viewer {

// The job, its processes and threads, warnings and quality.
void write_overview_tables(const Scope& scope,
                           const analysis::Diagnosis& diagnosis,
                           const ExportOptions& options, Output& output);

// Findings, GPUs and why they were idle, steps and compiling.
void write_diagnosis_tables(const Scope& scope,
                            const analysis::Diagnosis& diagnosis,
                            Output& output);

// Each rank's waiting, and where it differs from the median one.
void write_rank_tables(const Scope& scope, std::span<const analysis::Job> jobs,
                       Output& output);

// Each rank's collectives, with how long it waited in each.
void write_collective_tables(const Scope& scope,
                             const analysis::Matching& matching,
                             Output& output);

// Frames and stacks, and the sums by stack.
void write_stack_tables(const Scope& scope, Output& output);

// The tree of modules, with and without its layers folded, and each stack's
// place in it.
void write_module_tables(const Scope& scope, bool in_flame_graph,
                         Output& output);

// The stored lines of the user's files.
void write_source_tables(const Scope& scope, Output& output);

// Counted steps and alarms, which only the recorder's captures have.
void write_recording_tables(const Scope& scope, Output& output);

void write_timeline_tables(const Scope& scope, Output& output);
void write_memory_tables(const Scope& scope, Output& output);

}  // namespace gpuprof::report::viewer
