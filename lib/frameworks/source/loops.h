// The loops around a line of Python, as indentation shows them.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace gpuprof::frameworks {

// Gives a line by its number, or nothing if that is unknown.
using LineReader = std::function<std::optional<std::string_view>(int)>;

struct EnclosingLoops {
  struct Header {
    int line = 0;
    std::string_view text;  // As "for x in data:".
  };

  std::vector<Header> headers;  // Innermost first.
  bool is_complete = false;     // Otherwise its function may have further ones.
};

// A line that begins a loop is in it.
EnclosingLoops enclosing_loops(const LineReader& read, int line);

// The last line of the statement that begins at `header`.
int end_of_block(const LineReader& read, int header);

}  // namespace gpuprof::frameworks
