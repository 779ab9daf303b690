// Cuts up the texts that torch.compile writes.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace gpuprof::frameworks::compile {

constexpr bool has(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

// All of `text` if it lacks `part`.
constexpr std::string_view before(std::string_view text,
                                  std::string_view part) {
  return text.substr(0, text.find(part));
}

// Empty if it lacks `part`.
constexpr std::string_view after(std::string_view text, std::string_view part) {
  const std::size_t at = text.find(part);
  return at == text.npos ? std::string_view() : text.substr(at + part.size());
}

constexpr std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\f\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr bool is_in_name(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') ||
         (c >= 'A' && c <= 'Z') || (c & 0x80) != 0;
}

// The name or the number that `text` begins with.
constexpr std::string_view first_word(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && is_in_name(text[size])) ++size;
  return text.substr(0, size);
}

// With the empty ones, so that they can be counted.
inline std::vector<std::string_view> lines_in(std::string_view text) {
  std::vector<std::string_view> lines;
  for (; !text.empty(); text = after(text, "\n")) {
    lines.push_back(before(text, "\n"));
  }
  return lines;
}

}  // namespace gpuprof::frameworks::compile
