#include "cli/commands/flags/output.h"

#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

void declare_json(FlagSet& set, bool& json) {
  set.flag("-j,--json", "Print JSON", json);
}

void declare_verbose(FlagSet& set, bool& verbose) {
  set.flag("-v,--verbose", "Print the whole summary, and not only one screen",
           verbose);
}

void declare_output(FlagSet& set, const std::string& help, std::string& path) {
  set.option("-o,--output", "FILE", help,
             [&path](const std::string& text) { path = text; });
}

void ExportFlags::declare(FlagSet& set, const std::string& path_help) {
  declare_output(set, path_help, path);
  set.option("-f,--format", "FORMAT",
             "html, svg, chrome, pprof, otlp, speedscope, folded or "
             "memory-snapshot; by "
             "default, as -o's extension says",
             [this](const std::string& text) { options.format = text; });
  set.flag("-t,--threads",
           "Begin each exported stack with its process and thread",
           options.thread_frames);
  set.flag("-F,--function,--nolineno", "Export without line numbers",
           [this] { options.lines = false; })
      .group(kPySpyGroup);
  set.ignored_flag("--full-filenames", "Export whole paths (the default)")
      .group(kPySpyGroup);
}

void TableFlags::declare(FlagSet& set, InputFlags& input,
                         const std::string& groupings) {
  set.option(
      "--by", "WHAT", "A table by " + groupings,
      [this](const std::string& text) { grouping = parse_grouping(text); });
  set.option(
      "--limit", "N",
      "At most this many rows, or 0 for all (default: 30, or all with --json)",
      [this](const std::string& text) {
        limit = static_cast<std::size_t>(
            parse_number("--limit", text, "", {0, 1e9}));
      });
  set.flag("--fold-layers",
           "With --by module, sum repeated layers into rows such as layers.*",
           folds_layers);
  declare_json(set, json);
  set.after_parsing([this, &input] {
    if (grouping == analysis::Grouping::kModule) {
      input.view.modules = true;
    } else if (folds_layers) {
      throw Error(ErrorCode::kUsage, "--fold-layers is for a table of modules",
                  "pass --by module");
    }
    if (grouping == analysis::Grouping::kCollective &&
        input.view.metric != analysis::Metric::kWall) {
      throw Error(ErrorCode::kUsage, "collectives have only their own time",
                  "leave out --metric");
    }
    if (grouping != analysis::Grouping::kKernel) return;
    if (input.metric_given && input.view.metric != analysis::Metric::kGpu) {
      throw Error(ErrorCode::kUsage, "kernels have only the metric gpu",
                  "leave out --metric");
    }
    input.view.metric = analysis::Metric::kGpu;
  });
}

std::size_t TableFlags::max_rows() const {
  constexpr std::size_t kTextRows = 30;
  return limit.value_or(json ? 0 : kTextRows);
}

}  // namespace gpuprof::cli
