#pragma once

#include <span>

#include "cli/analysis/view.h"
#include "cli/export/output.h"

namespace gpuprof::cli {

struct ExportOptions {
  std::string format;
  bool thread_frames = false;
  bool lines = true;
  bool as_json = false;
};

struct Format {
  std::string_view name;
  std::string_view alias;  // py-spy's name for it, if it has one.
  std::string_view extension;
  void (*write)(const analysis::View&, const ExportOptions&, Output&);
  // Throws Error if the view cannot be written so.
  void (*check)(const analysis::View&) = nullptr;
  bool needs_memory_events = false;
};

// Creates the file only once the view has passed the format's check.
void export_to(const std::string& path, const Format& format,
               const analysis::View& view, ExportOptions options);

// The format named, or else the one that the path's extension implies, or null.
// Throws Error for an unknown name.
const Format* choose_format(std::string_view name, std::string_view path);

// Stacks as lists of frame labels with their values, sorted and without
// repeats. The labels are printable and have no semicolon.
struct LabelledStacks {
  struct Stack {
    std::vector<std::uint32_t> labels;
    std::uint64_t value;
  };
  std::vector<std::string> labels;
  std::vector<Stack> stacks;
};

LabelledStacks label_stacks(const analysis::View& view,
                            const ExportOptions& options);

void write_folded(const analysis::View& view, const ExportOptions& options,
                  Output& output);
void check_memory_snapshot(const analysis::View& view);
void write_memory_snapshot(const analysis::View& view,
                           const ExportOptions& options, Output& output);
void write_svg(const analysis::View& view, const ExportOptions& options,
               Output& output);

}  // namespace gpuprof::cli
