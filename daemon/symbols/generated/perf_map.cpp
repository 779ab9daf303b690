#include "daemon/symbols/generated/perf_map.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "lib/base/text.h"

namespace gpuprof::symbols {
namespace {

constexpr std::size_t kPerfEntryOverhead = 96;
constexpr std::size_t kMaxPerfLineBytes = PerfMap::kMaxNameBytes + 64;

// Some writers put "0x" before a number.
std::optional<Address> take_hexadecimal(std::string_view& line) {
  std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(
      std::min(line.find_first_not_of(' ', word.size()), line.size()));
  if (word.starts_with("0x")) word.remove_prefix(2);
  return parse_integer<Address>(word, 16);
}

}  // namespace

void PerfMap::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t end = bytes.find('\n');
    line_ += bytes.substr(0, std::min(end, kMaxPerfLineBytes - line_.size()));
    if (end == bytes.npos) return;
    add_line(line_);
    line_.clear();
    bytes.remove_prefix(end + 1);
  }
}

void PerfMap::add_line(std::string_view line) {
  const auto start = take_hexadecimal(line);
  const auto size = take_hexadecimal(line);
  if (!start || !size || *start + *size <= *start || line.empty()) return;
  const Address end = *start + *size;

  auto old = entries_.upper_bound(*start);
  if (old != entries_.begin() && std::prev(old)->second.end > *start) --old;
  while (old != entries_.end() && old->first < end) {
    bytes_ -= kPerfEntryOverhead + old->second.name.size();
    old = entries_.erase(old);
  }
  if (bytes_ >= kMaxBytes) return;
  const std::string_view name = line.substr(0, kMaxNameBytes);
  bytes_ += kPerfEntryOverhead + name.size();
  entries_.emplace_hint(old, *start, Entry{end, std::string(name)});
}

std::string_view PerfMap::name_at(Address address) const {
  const auto after = entries_.upper_bound(address);
  if (after == entries_.begin()) return {};
  const Entry& entry = std::prev(after)->second;
  return address < entry.end ? std::string_view(entry.name)
                             : std::string_view();
}

}  // namespace gpuprof::symbols
