#include "lib/cpython/layout/version.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace gpuprof::cpython {
namespace {

// Py_GetVersion() builds "3.9.18 (main, Jan  1 2024, 12:00:00) \n[GCC 12.2.0]".
// Distributors put their own words before the parenthesis.
std::optional<Version> parse_banner(std::string_view text) {
  text = text.substr(0, text.find('\0'));
  if (text.find(" (") == text.npos || text.find('[') == text.npos ||
      !text.ends_with(']')) {
    return std::nullopt;
  }
  const std::size_t digits = text.find_first_not_of("0123456789.");
  const std::vector<int> numbers = version_numbers(text);
  if (numbers.size() != 3) return std::nullopt;
  return Version{.major = numbers[0],
                 .minor = numbers[1],
                 .patch = numbers[2],
                 .free_threaded = text.find("free-threading") != text.npos,
                 .preview = text[digits] == 'a' || text[digits] == 'b'};
}

}  // namespace

Version Version::from_hex(std::uint64_t hexversion) {
  constexpr unsigned kReleaseCandidate = 0xC;
  return {.major = static_cast<int>(hexversion >> 24 & 0xFF),
          .minor = static_cast<int>(hexversion >> 16 & 0xFF),
          .patch = static_cast<int>(hexversion >> 8 & 0xFF),
          .preview = (hexversion >> 4 & 0xF) < kReleaseCandidate};
}

std::optional<Version> Version::find_in(std::string_view data) {
  constexpr std::size_t kLongestBanner = 300;
  for (std::size_t dot = data.find('.', 1); dot != data.npos;
       dot = data.find('.', dot + 1)) {
    if (data[dot - 1] != '2' && data[dot - 1] != '3') continue;
    if (const auto found = parse_banner(data.substr(dot - 1, kLongestBanner))) {
      return found;
    }
  }
  return std::nullopt;
}

std::string Version::text() const {
  return fmt::format("{}.{}.{}{}", major, minor, patch,
                     free_threaded ? "t" : "");
}

}  // namespace gpuprof::cpython
