#include "lib/report/export/writers.h"

namespace gpuprof::report {

void write_folded(const analysis::View& view, const ExportOptions& options,
                  Output& output) {
  const LabelledStacks labelled = label_stacks(view, options);
  for (const auto& [labels, value] : labelled.stacks) {
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (i > 0) output.write(";");
      output.write(labelled.labels[labels[i]]);
    }
    output.print(" {}\n", value);
  }
}

}  // namespace gpuprof::report
