#include "lib/profile/code/python_blocks.h"

namespace gpuprof::profile {

frameworks::EnclosingLoops enclosing_loops(const Profile& profile,
                                           std::string_view file, int line) {
  const SourceLines* lines = profile.sources.common_lines(file);
  if (lines == nullptr) return {};
  return frameworks::enclosing_loops(
      [lines](int number) -> std::optional<std::string_view> {
        const auto found = lines->find(number);
        if (found == lines->end()) return std::nullopt;
        return found->second;
      },
      line);
}

}  // namespace gpuprof::profile
