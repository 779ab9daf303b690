#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprof::symbols {

// The text of a Python file in UTF-8, with its lines numbered as CPython
// numbers them. It never changes, so threads may share it.
class SourceFile {
 public:
  // Empty for what is not text.
  static std::optional<SourceFile> decode(std::string_view bytes);

  // From 1. Without the white space at its end.
  std::string_view line(std::uint32_t number) const;
  std::uint32_t line_count() const { return starts_.size() - 1; }

  // Whether the function or class `name` begins at this line, with its
  // decorators.
  bool defines_at(std::string_view name, std::uint32_t number) const;
  bool defines(std::string_view name) const;

  std::uint64_t digest() const { return digest_; }  // Never zero.
  std::size_t bytes() const {
    return text_.size() + starts_.size() * sizeof(std::uint32_t);
  }

 private:
  explicit SourceFile(std::string text);

  std::string text_;
  std::vector<std::uint32_t> starts_ = {0};  // Of each line, then the end.
  std::uint64_t digest_;
};

}  // namespace gpuprof::symbols
