#include "cli/commands/formats.h"

#include <algorithm>
#include <array>

#include "cli/viewer/html.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

constexpr auto kFormats = std::to_array<Format>({
    {"folded", "raw", ".folded", write_folded},
    {"svg", "flamegraph", ".svg", write_svg},
    {"html", "", ".html", write_html, nullptr, true, true},
    {"memory-snapshot", "", ".pickle", write_memory_snapshot,
     check_memory_snapshot, true},
});

}  // namespace

const Format* choose_format(std::string_view name, std::string_view path) {
  std::string known;
  for (const Format& format : kFormats) {
    if (name.empty() ? path.ends_with(format.extension)
                     : name == format.name || name == format.alias) {
      return &format;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", format.name);
    if (!format.alias.empty()) known += fmt::format(" (or {})", format.alias);
  }
  if (name.empty()) return nullptr;
  throw Error(ErrorCode::kUsage, fmt::format("there is no format '{}'", name),
              "choose from " + known);
}

void export_to(const std::string& path, const Format& format,
               const analysis::View& view, ExportOptions options) {
  if (format.check != nullptr) format.check(view);
  options.as_json = options.as_json || path.ends_with(".json");
  Output output(path);
  format.write(view, options, output);
  output.flush();
}

}  // namespace gpuprof::cli
