#pragma once

#include <span>

#include "lib/analysis/query/threads.h"
#include "lib/analysis/query/view.h"
#include "lib/report/export/labelled_stacks.h"
#include "lib/report/output.h"

namespace gpuprof::report {

struct ExportOptions {
  std::string format;
  bool thread_frames = false;
  bool lines = true;
  bool as_json = false;
};

// Sorted and without repeats. The labels are printable, and have `semicolon` in
// place of each one.
LabelledStacks label_stacks(const analysis::View& view,
                            const ExportOptions& options, char semicolon = ',',
                            const analysis::ThreadSet& left_out = {});

void write_folded(const analysis::View& view, const ExportOptions& options,
                  Output& output);

void check_memory_snapshot(const analysis::View& view);
void write_memory_snapshot(const analysis::View& view,
                           const ExportOptions& options, Output& output);
void write_chrome(const analysis::View& view, const ExportOptions& options,
                  Output& output);
void write_otlp(const analysis::View& view, const ExportOptions& options,
                Output& output);
void write_pprof(const analysis::View& view, const ExportOptions& options,
                 Output& output);
void write_speedscope(const analysis::View& view, const ExportOptions& options,
                      Output& output);
void write_svg(const analysis::View& view, const ExportOptions& options,
               Output& output);

}  // namespace gpuprof::report
