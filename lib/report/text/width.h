#pragma once

#include <string>

namespace gpuprof::report {

// Prose is wrapped at the first, and quoted source is cut at the second.
inline constexpr std::size_t kProseWidth = 100;
inline constexpr std::size_t kWidestLine = 120;

// At most `size` bytes of valid UTF-8.
inline std::string shortened(std::string text, std::size_t size) {
  if (text.size() <= size) return text;
  std::size_t end = size - 3;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return text.replace(end, text.npos, "...");
}

}  // namespace gpuprof::report
