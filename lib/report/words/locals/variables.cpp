#include "lib/report/words/locals/variables.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "lib/base/text.h"

namespace gpuprof::report {
namespace {

std::string quoted_text(const profile::Variable& variable,
                        std::string_view text) {
  std::string escaped;
  std::uint64_t characters = 0;
  for (const char byte : text) {
    if (byte == '\'' || byte == '\\') escaped += '\\';
    escaped += byte;
    if ((static_cast<unsigned char>(byte) & 0xC0) != 0x80) ++characters;
  }
  const std::uint64_t length = variable.length.value_or(0);
  return characters < length
             ? fmt::format("'{}'... ({} characters)", escaped, length)
             : fmt::format("'{}'", escaped);
}

std::string tensor_text(const profile::Variable& variable) {
  std::string text = variable.dtype;
  if (variable.shape) {
    text += fmt::format("[{}]", fmt::join(*variable.shape, ","));
  }
  if (!text.empty()) text.insert(0, " ");
  return variable.device.empty() ? text : text + " on " + variable.device;
}

std::string unescaped_value(const profile::Variable& variable) {
  constexpr auto kPlainTypes = std::to_array<std::string_view>(
      {"NoneType", "bool", "int", "float", "str"});
  if (variable.type.empty()) return "[changing]";
  const std::string literal =
      variable.text ? quoted_text(variable, *variable.text) : variable.literal;
  if (!literal.empty()) {
    return std::ranges::count(kPlainTypes, variable.type) > 0
               ? literal
               : fmt::format("<{} {}>", variable.type, literal);
  }
  if (variable.length) {
    return fmt::format("<{} of {}>", variable.type, *variable.length);
  }
  return fmt::format("<{}{}>", variable.type, tensor_text(variable));
}

}  // namespace

std::string value_text(const profile::Variable& variable) {
  return printable(unescaped_value(variable));
}

}  // namespace gpuprof::report
