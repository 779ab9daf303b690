// Turns a thread's stacks over time into nested slices.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "lib/analysis/query/view.h"
#include "lib/report/export/writers.h"

namespace gpuprof::report {

class StackSlicer {
 public:
  struct Slice {
    std::string_view what;  // The members "cat" and "name".
    Nanos start;
    Nanos end;
  };
  using Visitor = std::function<void(const Slice&)>;

  // A trace's annotations begin in one function and end in another. Sliced with
  // the functions, they would fall to pieces.
  enum class Part { kCode, kAnnotations };

  StackSlicer(const analysis::View& view, const ExportOptions& options);

  bool has_slices(std::size_t thread) const { return has_slices_[thread]; }

  // By their starts, and callers first. `origin` is added to every time.
  void slice(std::size_t thread, Part part, Nanos origin, const Visitor& visit);

 private:
  const std::vector<std::uint32_t>& path_of(std::uint32_t cell, Part part,
                                            bool with_lines);
  std::uint32_t intern(const std::string& what);
  std::uint32_t intern(profile::FrameId id, bool with_line);

  const analysis::View& view_;
  const ExportOptions& options_;
  std::vector<bool> counted_;
  std::vector<bool> has_slices_;
  std::vector<std::string_view> whats_;
  std::unordered_map<std::string, std::uint32_t> what_ids_;
  std::map<std::pair<profile::FrameId, bool>, std::uint32_t> frame_whats_;
  std::unordered_map<std::uint32_t, std::vector<std::uint32_t>> paths_;
};

}  // namespace gpuprof::report
