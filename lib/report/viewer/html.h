#pragma once

#include "lib/report/export/writers.h"

namespace gpuprof::report {

void write_html(const analysis::View& asked, const ExportOptions& options,
                Output& output);

}  // namespace gpuprof::report
