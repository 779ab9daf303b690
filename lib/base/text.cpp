#include "lib/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <system_error>

namespace gpuprof {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool is_scalar(char32_t value) {
  return value <= 0x10FFFF && (value < 0xD800 || value > 0xDFFF);
}

char32_t take_code_point(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const std::string_view whole = text;
  text.remove_prefix(1);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return lead;
  if (length == 1 || length > 4 || length > whole.size()) return kReplacement;

  char32_t value = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((whole[i] & 0xC0) != 0x80) return kReplacement;
    value = value << 6 | (whole[i] & 0x3F);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  if (value < kSmallest[length] || !is_scalar(value)) return kReplacement;
  text.remove_prefix(length - 1);
  return value;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text,
                                    std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end =
        std::min(text.find_first_of(separators), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::optional<std::uint64_t> number_after(std::string_view key,
                                          std::string_view text) {
  const auto words = split(text, " \t\n");
  const auto found = std::ranges::find(words, key);
  if (words.end() - found < 2) return std::nullopt;
  return parse_integer<std::uint64_t>(found[1]);
}

std::vector<int> version_numbers(std::string_view text) {
  std::vector<int> numbers;
  while (true) {
    const std::size_t end = text.find_first_not_of("0123456789");
    const auto number = parse_integer<int>(text.substr(0, end));
    if (!number) return numbers;
    numbers.push_back(*number);
    if (end == text.npos || text[end] != '.') return numbers;
    text.remove_prefix(end + 1);
  }
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

void append_utf8(std::string& text, char32_t code_point) {
  if (!is_scalar(code_point)) code_point = kReplacement;
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const int trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80U >> trailing) | code_point >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (code_point >> 6 * i & 0x3F));
  }
}

std::string valid_utf8(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    // Whole source files come through here, and are nearly all ASCII.
    const auto ascii = static_cast<std::size_t>(
        std::ranges::find_if(text,
                             [](unsigned char byte) { return byte >= 0x80; }) -
        text.begin());
    result.append(text.substr(0, ascii));
    text.remove_prefix(ascii);
    if (!text.empty()) append_utf8(result, take_code_point(text));
  }
  return result;
}

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const char32_t value = take_code_point(text);
    if (value < 0x20 || (value >= 0x7F && value < 0xA0)) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned>(value));
    } else {
      append_utf8(result, value);
    }
  }
  return result;
}

std::string bytes_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGTPE";
  for (; value >= 1024; value /= 1024) units.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", value, units.front());
}

std::string errno_text(int error) {
  return std::generic_category().message(error);
}

}  // namespace gpuprof
