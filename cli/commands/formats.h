// The export formats, by name and by extension.
#pragma once

#include "cli/export/writers.h"

namespace gpuprof::cli {

struct Format {
  std::string_view name;
  std::string_view alias;  // py-spy's name for it, if it has one.
  std::string_view extension;
  void (*write)(const analysis::View&, const ExportOptions&, Output&);
  // Throws Error if the view cannot be written so.
  void (*check)(const analysis::View&) = nullptr;
  bool needs_memory_events = false;
  bool needs_timeline = false;
};

// Creates the file only once the view has passed the format's check.
void export_to(const std::string& path, const Format& format,
               const analysis::View& view, ExportOptions options);

// The format named, or else the one that the path's extension implies, or null.
// Throws Error for an unknown name.
const Format* choose_format(std::string_view name, std::string_view path);

}  // namespace gpuprof::cli
