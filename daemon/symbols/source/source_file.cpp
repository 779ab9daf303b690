#include "daemon/symbols/source/source_file.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <utility>

#include "lib/base/text.h"

namespace gpuprof::symbols {
namespace {

constexpr std::string_view kBlanks = " \t\f";
constexpr std::uint32_t kMaxDecoratorLines = 200;

std::string_view without_indentation(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

// A line ends with LF, CR or both. A form feed ends none.
std::string with_plain_newlines(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size() + 1);
  bool follows_return = false;
  for (const char byte : bytes) {
    if (byte != '\n' || !follows_return) text += byte == '\r' ? '\n' : byte;
    follows_return = byte == '\r';
  }
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

// What a comment in the first two lines declares (PEP 263), in lower case and
// without hyphens and underscores.
std::string declared_coding(std::string_view text) {
  for (int number = 1; number <= 2 && !text.empty(); ++number) {
    const std::size_t end = text.find('\n');
    const std::string_view line = without_indentation(text.substr(0, end));
    text.remove_prefix(end + 1);
    if (!line.empty() && !line.starts_with('#')) break;
    const std::size_t at = std::min(line.find("coding:"), line.find("coding="));
    if (at == line.npos) continue;
    std::string name;
    for (const char letter :
         without_indentation(line.substr(at + sizeof "coding"))) {
      if (letter == '-' || letter == '_') continue;
      if (std::isalnum(static_cast<unsigned char>(letter)) == 0) break;
      name += static_cast<char>(std::tolower(letter));
    }
    if (!name.empty()) return name;
  }
  return "utf8";
}

// Not iconv(), which would load a module that the target has named. So beyond
// ASCII and Latin-1, each byte becomes U+FFFD.
std::string from_legacy_coding(std::string_view bytes,
                               std::string_view coding) {
  constexpr auto kLikeLatin1 =
      std::to_array<std::string_view>({"latin1", "latin", "l1", "iso88591",
                                       "isolatin1", "cp1252", "windows1252"});
  const bool is_latin1 = std::ranges::count(kLikeLatin1, coding) > 0;
  std::string text;
  for (const char byte : bytes) {
    const char32_t value = static_cast<unsigned char>(byte);
    const bool is_known = value < 0x80 || (is_latin1 && value >= 0xA0);
    append_utf8(text, is_known ? value : U'\uFFFD');
  }
  return text;
}

// Empty unless the line begins a function or a class.
std::string_view defined_name(std::string_view line) {
  const auto take = [&line](std::string_view keyword) {
    line = without_indentation(line);
    const bool found = line.starts_with(keyword) &&
                       line.find_first_of(kBlanks) == keyword.size();
    if (found) line.remove_prefix(keyword.size());
    return found;
  };
  take("async");
  if (!take("def") && !take("class")) return {};
  line = without_indentation(line);
  return line.substr(0, line.find_first_of(" \t([:"));
}

}  // namespace

std::optional<SourceFile> SourceFile::decode(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.find('\0') != bytes.npos) return std::nullopt;
  if (bytes.starts_with(kByteOrderMark)) {
    bytes.remove_prefix(kByteOrderMark.size());
  }
  std::string text = with_plain_newlines(bytes);
  const std::string coding = declared_coding(text);
  if (!coding.starts_with("utf8")) {
    return SourceFile(from_legacy_coding(text, coding));
  }
  if (valid_utf8(text) != text) return std::nullopt;
  return SourceFile(std::move(text));
}

SourceFile::SourceFile(std::string text)
    : text_(std::move(text)), digest_(std::hash<std::string>()(text_) | 1) {
  for (std::size_t at = 0; (at = text_.find('\n', at)) != text_.npos;) {
    starts_.push_back(++at);
  }
}

std::string_view SourceFile::line(std::uint32_t number) const {
  if (number == 0 || number > line_count()) return {};
  const std::string_view text = std::string_view(text_).substr(
      starts_[number - 1], starts_[number] - starts_[number - 1]);
  return text.substr(0, text.find_last_not_of(" \t\f\n") + 1);
}

bool SourceFile::defines_at(std::string_view name, std::uint32_t number) const {
  const bool is_decorated = without_indentation(line(number)).starts_with('@');
  for (std::uint32_t i = 0; i <= (is_decorated ? kMaxDecoratorLines : 0); ++i) {
    const std::string_view defined = defined_name(line(number + i));
    if (!defined.empty()) return defined == name;
  }
  return false;
}

bool SourceFile::defines(std::string_view name) const {
  for (std::uint32_t number = 1; number <= line_count(); ++number) {
    if (defined_name(line(number)) == name) return true;
  }
  return false;
}

}  // namespace gpuprof::symbols
