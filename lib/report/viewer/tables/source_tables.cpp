#include <set>

#include "lib/report/viewer/tables/table.h"
#include "lib/report/viewer/tables/tables.h"

namespace gpuprof::report::viewer {

void write_source_tables(const Scope& scope, Output& output) {
  const profile::StackTree& stacks = scope.view().stacks();
  std::set<std::string_view> own_files;
  for (profile::FrameId id = 0; id < stacks.frame_count(); ++id) {
    if (stacks.frame(id).traits.is_own) own_files.insert(stacks.frame(id).file);
  }
  struct File {
    std::string_view path;
    std::size_t line_count;
  };
  using Line = std::pair<int, std::string_view>;
  std::vector<File> files;
  std::vector<Line> lines;
  for (const std::string_view path : own_files) {
    const profile::SourceLines* known =
        scope.profile().sources.common_lines(path);
    if (known == nullptr) continue;
    files.push_back({path, known->size()});
    lines.insert(lines.end(), known->begin(), known->end());
  }
  Table(output, "sourceFiles", files)
      .column("path", &File::path)
      .column("count", &File::line_count);
  Table(output, "sourceLines", lines)
      .column("number", &Line::first)
      .column("text", &Line::second);
}

}  // namespace gpuprof::report::viewer
