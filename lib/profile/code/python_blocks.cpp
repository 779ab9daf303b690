#include "lib/profile/code/python_blocks.h"

#include <limits>

namespace gpuprof::profile {

EnclosingLoops enclosing_loops(const Profile& profile, std::string_view file,
                               int line) {
  EnclosingLoops loops;
  const SourceLines* lines = profile.sources.common_lines(file);
  if (lines == nullptr) return loops;
  std::size_t depth = std::numeric_limits<std::size_t>::max();
  for (; !loops.is_complete; --line) {
    const auto found = lines->find(line);
    if (found == lines->end()) break;
    const std::size_t indent = found->second.find_first_not_of(" \t");
    if (indent >= depth) continue;
    std::string_view text = std::string_view(found->second).substr(indent);
    // A closing bracket may end a header of several lines.
    if (text.find_first_of("#)]") == 0) continue;
    depth = indent;
    if (text.starts_with("async ")) text.remove_prefix(text.find(' ') + 1);
    if (text.starts_with("for ") || text.starts_with("while ")) {
      loops.headers.push_back(text);
    }
    loops.is_complete = indent == 0 || text.starts_with("def ");
  }
  return loops;
}

}  // namespace gpuprof::profile
