#include "cli/viewer/html.h"

namespace gpuprof::cli {

void write_html(const analysis::View&, const ExportOptions&, Output&) {
  throw Error(ErrorCode::kUnsupported, "this is not built yet");
}

}  // namespace gpuprof::cli
