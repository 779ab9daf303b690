#include "lib/frameworks/source/loops.h"

namespace gpuprof::frameworks {
namespace {

// Empty for a line that begins no statement. A closing bracket may end a header
// of several lines.
std::optional<std::size_t> indent_of(std::string_view line) {
  const std::size_t indent = line.find_first_not_of(" \t");
  if (indent == line.npos || line.find_first_of("#)]") == indent) {
    return std::nullopt;
  }
  return indent;
}

}  // namespace

EnclosingLoops enclosing_loops(const LineReader& read, int line) {
  EnclosingLoops loops;
  for (std::size_t depth = std::string_view::npos; !loops.is_complete; --line) {
    const auto whole = read(line);
    if (!whole) break;
    const auto indent = indent_of(*whole);
    if (!indent || *indent >= depth) continue;
    depth = *indent;
    std::string_view text = whole->substr(depth);
    if (text.starts_with("async ")) text.remove_prefix(text.find(' ') + 1);
    if (text.starts_with("for ") || text.starts_with("while ")) {
      loops.headers.push_back({line, text});
    }
    loops.is_complete = depth == 0 || text.starts_with("def ");
  }
  return loops;
}

int end_of_block(const LineReader& read, int header) {
  const auto depth = indent_of(read(header).value_or(""));
  int last = header;
  for (int line = header + 1; const auto text = read(line); ++line) {
    const auto indent = indent_of(*text);
    if (!indent) continue;
    if (indent <= depth) break;
    last = line;
  }
  return last;
}

}  // namespace gpuprof::frameworks
