#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace gpuprof::cpython {

// Maps a code object's bytecode offsets to source lines.
class LineTable {
 public:
  LineTable() = default;

  // Decodes co_lnotab (until 3.9) or co_linetable. Any bytes are safe to pass.
  LineTable(std::string_view encoded, int first_line, int python_minor);

  // Zero for an instruction that belongs to no line.
  int line_at(std::uint64_t byte_offset) const;

  std::size_t size() const { return rows_.size(); }

 private:
  struct Row {
    std::uint32_t start;
    std::int32_t line;
  };

  void add(std::uint64_t start, std::int64_t line);
  void decode_lnotab(std::string_view encoded, std::int64_t line);
  void decode_ranges(std::string_view encoded, std::int64_t line);
  void decode_locations(std::string_view encoded, std::int64_t line);

  std::vector<Row> rows_;
};

}  // namespace gpuprof::cpython
