#pragma once

#include "cli/export/writers.h"

namespace gpuprof::cli {

void write_html(const analysis::View& view, const ExportOptions& options,
                Output& output);

}  // namespace gpuprof::cli
