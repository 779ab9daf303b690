#include "lib/cpython/layout/line_table.h"

#include <algorithm>
#include <utility>

namespace gpuprof::cpython {
namespace {

unsigned byte_at(std::string_view bytes, std::size_t index) {
  return static_cast<unsigned char>(bytes[index]);
}

int signed_byte_at(std::string_view bytes, std::size_t index) {
  return static_cast<int>(byte_at(bytes, index) ^ 0x80) - 0x80;
}

// Six bits a byte, least significant first, with the sign in the lowest bit.
std::int64_t signed_varint(std::string_view bytes) {
  constexpr std::size_t kLongest = 6;
  std::int64_t value = 0;
  for (std::size_t i = 0; i < std::min(bytes.size(), kLongest); ++i) {
    value |= std::int64_t{byte_at(bytes, i) & 63} << 6 * i;
    if ((byte_at(bytes, i) & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

}  // namespace

LineTable::LineTable(std::string_view encoded, int first_line,
                     int python_minor) {
  if (python_minor < 10) {
    decode_lnotab(encoded, first_line);
  } else if (python_minor == 10) {
    decode_ranges(encoded, first_line);
  } else {
    decode_locations(encoded, first_line);
  }
  rows_.shrink_to_fit();
}

void LineTable::add(std::uint64_t start, std::int64_t line) {
  if (!std::in_range<std::uint32_t>(start)) return;
  if (line < 0 || !std::in_range<std::int32_t>(line)) line = 0;
  if (!rows_.empty() && rows_.back().start == start) rows_.pop_back();
  if (!rows_.empty() && rows_.back().line == line) return;
  rows_.push_back(
      {static_cast<std::uint32_t>(start), static_cast<std::int32_t>(line)});
}

// Up to 3.9. Each pair of bytes advances the offset, and then changes the line.
void LineTable::decode_lnotab(std::string_view encoded, std::int64_t line) {
  std::uint64_t offset = 0;
  add(offset, line);
  for (std::size_t i = 0; i + 1 < encoded.size(); i += 2) {
    offset += byte_at(encoded, i);
    line += signed_byte_at(encoded, i + 1);
    add(offset, line);
  }
}

// 3.10. Each pair of bytes gives a range's length, and the change of line that
// applies to that range.
void LineTable::decode_ranges(std::string_view encoded, std::int64_t line) {
  constexpr int kNoLine = -128;
  std::uint64_t offset = 0;
  for (std::size_t i = 0; i + 1 < encoded.size(); i += 2) {
    const int delta = signed_byte_at(encoded, i + 1);
    if (delta != kNoLine) line += delta;
    add(offset, delta == kNoLine ? 0 : line);
    offset += byte_at(encoded, i);
  }
  add(offset, 0);
}

// From 3.11, entries of varying length. Only an entry's first byte has its top
// bit set, so the columns can be skipped without decoding them.
void LineTable::decode_locations(std::string_view encoded, std::int64_t line) {
  constexpr unsigned kOneLine = 10;  // 10, 11 and 12 advance by 0, 1 and 2.
  constexpr unsigned kNoColumns = 13;
  constexpr unsigned kLong = 14;
  constexpr unsigned kNoLocation = 15;
  std::uint64_t offset = 0;
  for (std::size_t i = 0; i < encoded.size(); ++i) {
    const unsigned head = byte_at(encoded, i);
    if ((head & 0x80) == 0) continue;
    const unsigned form = head >> 3 & 15;
    if (form == kNoColumns || form == kLong) {
      line += signed_varint(encoded.substr(i + 1));
    } else if (form >= kOneLine && form < kNoColumns) {
      line += form - kOneLine;
    }
    add(offset, form == kNoLocation ? 0 : line);
    offset += std::uint64_t{2} * ((head & 7) + 1);
  }
  add(offset, 0);
}

int LineTable::line_at(std::uint64_t byte_offset) const {
  const auto after =
      std::ranges::upper_bound(rows_, byte_offset, {}, &Row::start);
  return after == rows_.begin() ? 0 : after[-1].line;
}

}  // namespace gpuprof::cpython
