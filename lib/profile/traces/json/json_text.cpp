#include "lib/profile/traces/json/json_text.h"

#include <fmt/core.h>

#include <cmath>

#include "lib/base/text.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile::traces {
namespace {

constexpr std::size_t kUnicodeEscapeSize = 6;

[[gnu::flatten]] std::optional<Nanos> parse_plain_decimal(
    std::string_view number) {
  const std::size_t point = std::min(number.find('.'), number.size());
  const auto whole = parse_integer<std::uint64_t>(number.substr(0, point));
  if (!whole || *whole >= kLatestTime / kMicrosecond) return std::nullopt;
  // In tenths of a nanosecond, to round by.
  Nanos fraction = 0;
  Nanos weight = 10 * kMicrosecond;
  for (const char digit : number.substr(std::min(point + 1, number.size()))) {
    if (digit < '0' || digit > '9') return std::nullopt;
    fraction += (digit - '0') * (weight /= 10);
  }
  return static_cast<Nanos>(*whole) * kMicrosecond + (fraction + 5) / 10;
}

// The code unit of the "\uXXXX" with which `text` begins.
std::optional<std::uint16_t> escaped_unit(std::string_view text) {
  if (text.size() < kUnicodeEscapeSize || !text.starts_with("\\u")) {
    return std::nullopt;
  }
  return parse_integer<std::uint16_t>(text.substr(2, 4), 16);
}

// Appends a valid form of the escape that begins `text`; returns its length.
std::size_t append_escape(std::string_view text, std::string& json) {
  const auto keep = [&](std::size_t size) {
    json += text.substr(0, size);
    return size;
  };
  constexpr std::string_view kEscaped = "\"\\/bfnrt";
  if (text.size() > 1 && kEscaped.find(text[1]) != text.npos) return keep(2);
  const auto unit = escaped_unit(text);
  if (!unit) {
    json += "\\\\";
    return 1;
  }
  if ((*unit & 0xF800) != 0xD800) return keep(kUnicodeEscapeSize);
  const auto next = escaped_unit(text.substr(kUnicodeEscapeSize)).value_or(0);
  if (*unit < 0xDC00 && (next & 0xFC00) == 0xDC00) {
    return keep(2 * kUnicodeEscapeSize);
  }
  json += "\\ufffd";
  return kUnicodeEscapeSize;
}

}  // namespace

std::optional<Nanos> parse_microseconds(std::string_view number) {
  if (const auto time = parse_plain_decimal(number)) return time;
  double value = 0;
  const char* end = number.data() + number.size();
  const auto result = std::from_chars(number.data(), end, value);
  value *= kMicrosecond;
  if (result.ec != std::errc() || result.ptr != end ||
      !(std::abs(value) < static_cast<double>(kLatestTime))) {
    return std::nullopt;
  }
  return std::llround(value);
}

std::string mended(std::string_view json) {
  const std::string text = valid_utf8(json);
  std::string valid;
  bool in_string = false;
  std::string brackets;  // That are open.
  for (std::size_t at = 0; at < text.size();) {
    if (in_string && text[at] == '\\') {
      at += append_escape(std::string_view(text).substr(at), valid);
      continue;
    }
    const char c = text[at++];
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == '{' || c == '[')) brackets += c;
    if (!in_string && (c == '}' || c == ']') && !brackets.empty()) {
      brackets.pop_back();
    }
    // In an object, only a key may follow a comma.
    const bool is_decimal_comma = !in_string && c == ',' &&
                                  brackets.ends_with('{') && at < text.size() &&
                                  text[at] >= '0' && text[at] <= '9';
    // A line break is a sign of a stray quote, which cannot be repaired.
    if (in_string && c != '\n' && static_cast<unsigned char>(c) < ' ') {
      valid += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      valid += is_decimal_comma ? '.' : c;
    }
  }
  return valid;
}

}  // namespace gpuprof::profile::traces
