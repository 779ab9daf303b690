// Flags that say where a result goes, and in what form.
#pragma once

#include <optional>
#include <string>

#include "cli/commands/flags/selection.h"
#include "cli/commands/parser/parser.h"
#include "lib/analysis/query/rows.h"
#include "lib/report/export/writers.h"

namespace gpuprof::cli {

void declare_json(FlagSet& set, bool& json);
void declare_verbose(FlagSet& set, bool& verbose);
void declare_output(FlagSet& set, const std::string& help, std::string& path);

struct ExportFlags {
  std::string path;
  report::ExportOptions options;

  void declare(FlagSet& set, const std::string& path_help);
};

struct TableFlags {
  std::optional<analysis::Grouping> grouping;
  std::optional<std::size_t> limit;
  bool folds_layers = false;
  bool json = false;

  // `--by kernel` sets the metric of `input`.
  void declare(FlagSet& set, InputFlags& input, const std::string& groupings);

  // Zero is all.
  std::size_t max_rows() const;
};

}  // namespace gpuprof::cli
