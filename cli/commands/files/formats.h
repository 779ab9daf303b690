// The export formats, by name and by extension.
#pragma once

#include "lib/report/export/writers.h"

namespace gpuprof::cli {

struct Format {
  std::string_view name;
  std::string_view alias = {};  // py-spy's name for it, if it has one.
  std::string_view extensions;  // Separated by spaces, and without ".gz".
  void (*write)(const analysis::View&, const report::ExportOptions&,
                report::Output&);
  // Throws Error if the view cannot be written so.
  void (*check)(const analysis::View&) = nullptr;
  bool needs_memory_events = false;
  bool needs_timeline = false;
  bool is_always_gzipped = false;
  bool is_binary = false;  // Unless it is asked for as JSON.
};

// Writes one file, or one for each rank if `path` holds "{rank}" or ends in a
// slash, and returns their names. A file that fails leaves the old one as it
// was. Throws Error rather than overwrite one of `inputs`.
std::vector<std::string> export_to(const std::string& path,
                                   const Format& format,
                                   const analysis::View& view,
                                   report::ExportOptions options,
                                   std::span<const std::string> inputs = {});

// The format named, or else the one that the path's extension implies, or null.
// Throws Error for an unknown name.
const Format* choose_format(std::string_view name, std::string_view path);

}  // namespace gpuprof::cli
