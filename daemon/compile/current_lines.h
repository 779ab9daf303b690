// A graph from Inductor's cache has the tracebacks of the run that compiled it.
// Since then, lines may have moved, and the project may be in another folder.
// So each frame is looked up by its text, in the source that this process's own
// tracing has left in `linecache`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/sampling/job_objects.h"
#include "lib/frameworks/compile/generated_code.h"

namespace gpuprof::compile {

struct SourceLine {
  std::string file;
  std::string function;
  int line = 0;
  int function_line = 0;  // Zero if unknown.

  bool operator==(const SourceLine&) const = default;
};

// A CallOrigin in today's lines.
struct Origin {
  std::vector<SourceLine> stack = {};
  bool is_fused = false;
  std::vector<SourceLine> fused_with = {};
  std::string kernel = {};

  bool operator==(const Origin&) const = default;
};

// Its name, or nothing.
std::string function_around(sampling::JobObjects& job, const std::string& file,
                            int line);

// Leaves out the lines that cannot be found, and all of a graph that was
// compiled for another function than `function`.
std::map<int, Origin> in_current_lines(
    sampling::JobObjects& job, const sampling::JobFunction& function,
    const std::map<int, frameworks::compile::CallOrigin>& calls);

}  // namespace gpuprof::compile
