#include "lib/report/viewer/html.h"

#include "lib/analysis/query/modules/module_tree.h"
#include "lib/report/viewer/assets.h"
#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"

namespace gpuprof::report {
namespace {

// The policy lets the page load nothing, and run no script but its own.
constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{}'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="gpuprof {}">
<link rel="icon" href="data:,">
<title>gpuprof</title>
<style>
{}</style>
</head>
<body>
)";

}  // namespace

void write_html(const analysis::View& asked, const ExportOptions& options,
                Output& output) {
  using namespace viewer;
  // The page hides the frames of modules by itself.
  std::optional<analysis::View> with_modules;
  if (!asked.options().modules &&
      analysis::has_modules(asked.profile().stacks)) {
    analysis::ViewOptions wider = asked.options();
    wider.modules = true;
    with_modules.emplace(asked.profile(), wider);
  }
  const analysis::View& view = with_modules ? *with_modules : asked;
  const Scope scope(view);
  output.print(kHead, base64(kScriptSha256), GPUPROF_VERSION, kStyle);
  output.write(kBody);
  const analysis::Diagnosis diagnosis = diagnose(view);
  write_overview_tables(scope, diagnosis, options, output);
  write_diagnosis_tables(scope, diagnosis, output);
  write_collective_tables(scope, diagnosis.matching, output);
  write_stack_tables(scope, output);
  write_module_tables(scope, asked.options().modules, output);
  write_source_tables(scope, output);
  write_recording_tables(scope, output);
  write_timeline_tables(scope, output);
  write_memory_tables(scope, output);
  output.print("<script>{}</script>\n</body>\n</html>\n", kScript);
}

}  // namespace gpuprof::report
