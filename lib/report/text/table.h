#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "lib/report/output.h"

namespace gpuprof::report {

using Cells = std::vector<std::string>;

// Each column is as wide as its widest cell. The rows are equally long.
inline void print_columns(const std::vector<Cells>& rows, Output& output) {
  std::vector<std::size_t> widths(rows.front().size() - 1);
  for (const Cells& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Cells& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      output.print("{:<{}}  ", row[i], widths[i]);
    }
    output.print("{}\n", row.back());
  }
}

}  // namespace gpuprof::report
