#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuprof {

// The pieces of `text` between any of the `separators`, without empty ones.
std::vector<std::string_view> split(std::string_view text,
                                    std::string_view separators);

std::string_view base_name(std::string_view path);

// The number that `text` spells, if it spells one and nothing else.
template <typename T>
std::optional<T> parse_integer(std::string_view text, int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

// The number that follows the word `key`, as in many files of the kernel's.
std::optional<std::uint64_t> number_after(std::string_view key,
                                          std::string_view text);

// The numbers that a version starts with: 2, 11 and 0 for "2.11.0a0+cpu". They
// end at the first part that has no digits, or too many. Vectors compare as
// versions do.
std::vector<int> version_numbers(std::string_view text);

// Surrogates and values past U+10FFFF become U+FFFD.
void append_utf8(std::string& text, char32_t code_point);

// Replaces each byte that is not part of a UTF-8 sequence with U+FFFD.
std::string valid_utf8(std::string_view text);

// Valid UTF-8 with control characters spelled out, so that a name taken from a
// target can neither break a line nor drive a terminal.
std::string printable(std::string_view text);

std::string errno_text(int error);

// "512 B", "1.5 GiB".
std::string bytes_text(std::uint64_t bytes);

}  // namespace gpuprof
