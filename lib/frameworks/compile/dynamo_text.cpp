#include "lib/frameworks/compile/dynamo_text.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/frameworks/compile/compile_names.h"
#include "lib/frameworks/compile/scan.h"

namespace gpuprof::frameworks::compile {
namespace {

constexpr std::size_t kLongestPhrase = 160;
constexpr std::size_t kDeepestTraceback = 64;

std::string phrase(std::string_view text) {
  return text.size() <= kLongestPhrase
             ? std::string(text)
             : valid_utf8(text.substr(0, kLongestPhrase)) + "...";
}

// As the user would write it: "self.a.scale" for "self._modules['a'].scale",
// and "mode" for "G['mode']".
std::string as_in_source(std::string_view path) {
  std::string text(path.substr(0, 4 * kLongestPhrase));
  for (const std::string_view table :
       {"._modules['", "._parameters['", "._buffers['", "G['", "L['"}) {
    const bool is_member = table.starts_with('.');
    for (std::size_t at = text.find(table); at != text.npos;
         at = text.find(table, at + 1)) {
      const std::string name(
          first_word(std::string_view(text).substr(at + table.size())));
      if (text.compare(at + table.size() + name.size(), 2, "']") != 0 ||
          (!is_member && at > 0 && is_in_name(text[at - 1]))) {
        continue;
      }
      text.replace(at, table.size() + name.size() + 2,
                   is_member ? "." + name : name);
    }
  }
  return phrase(text);
}

// From "tensor 'x' size mismatch at index 0", or from "2 <= x.size()[0]".
std::string_view shaped_tensor(std::string_view check) {
  constexpr std::string_view kTensor = "tensor '";
  if (check.starts_with(kTensor)) {
    return before(check.substr(kTensor.size()), "' s");
  }
  const std::string_view path = before(before(check, ".size()"), ".stride()");
  return path.substr(path.find_last_of(" (*+-/%,") + 1);
}

// Empty unless `check` compares a plain variable with a constant.
std::string_view compared_variable(std::string_view check) {
  if (!has(check, " == ")) return {};
  std::string_view left = before(check, " == ");
  if (left.ends_with(").item()")) left = before(after(left, "("), ").item()");
  const std::string_view right = after(check, " == ");
  const bool is_constant =
      !right.empty() &&
      (is_digit(right[0]) || has("-'\"", right.substr(0, 1)) ||
       right == "True" || right == "False");
  return is_constant && !has(left, "(") && !has(left, " ") ? left
                                                           : std::string_view();
}

std::string_view without_values(std::string_view check) {
  for (const std::string_view start :
       {" == ", " != ", " in ", " < ", " > ", ". expected", ", ", ". "}) {
    check = before(check, start);
  }
  return check;
}

}  // namespace

Traceback parse_traceback(std::string_view text) {
  constexpr std::string_view kFile = "  File \"";
  Traceback frames;
  bool awaits_text = false;
  for (const std::string_view line : lines_in(text)) {
    if (!line.starts_with(kFile)) {
      if (awaits_text) frames.back().text = trimmed(line);
      awaits_text = false;
      continue;
    }
    const std::string_view place = after(line, "\", line ");
    const auto number = parse_integer<int>(before(place, ", in "));
    if (!number || *number <= 0 || frames.size() == kDeepestTraceback) {
      return {};
    }
    frames.push_back(
        {std::string(before(line.substr(kFile.size()), "\", line ")),
         std::string(source_name(after(place, ", in "))), *number});
    awaits_text = true;
  }
  return frames;
}

std::string_view source_name(std::string_view function) {
  if (function.starts_with(kOldResumePrefix)) {
    return first_word(function.substr(kOldResumePrefix.size()));
  }
  if (!function.starts_with(kResumePrefix)) return function;
  function.remove_prefix(kResumePrefix.size());
  return function.substr(0, function.rfind("_at_"));
}

std::optional<CompileId> parse_compile_id(std::string_view text) {
  const auto frame = parse_integer<std::uint64_t>(before(text, "/"));
  const auto number = parse_integer<std::uint64_t>(after(text, "/"));
  if (!frame || !number) return std::nullopt;
  return CompileId{*frame, *number};
}

std::optional<GuardFailure> parse_guard_failure(std::string_view text) {
  const std::optional<CompileId> id = parse_compile_id(before(text, ": "));
  const std::string_view check =
      trimmed(before(before(after(text, ": "), "\n"), "  #"));
  if (!id || check.empty()) return std::nullopt;
  GuardFailure failure{.refused = *id,
                       .read_at = parse_traceback(after(text, kGuardStack))};
  std::string_view subject = compared_variable(check);
  if (!subject.empty()) {
    failure.kind = GuardFailure::Kind::kValue;
  } else if (std::ranges::any_of(kShapeWords, [check](std::string_view words) {
               return has(check, words);
             })) {
    failure.kind = GuardFailure::Kind::kShape;
    subject = shaped_tensor(check);
  } else {
    subject = without_values(check);
  }
  failure.subject = as_in_source(subject);
  // The values may have taken a call's last arguments with them.
  if (std::ranges::count(subject, '(') > std::ranges::count(subject, ')')) {
    failure.subject += ')';
  }
  return failure;
}

std::string break_summary(std::string_view reason) {
  if (reason.starts_with(kBranchBreak)) return "Data-dependent branching";
  if (reason == kUnresumedBreak) {
    return "Unsupported code; the rest of the function runs eagerly";
  }
  return phrase(trimmed(before(reason, "\n")));
}

bool tells_of_limit(std::string_view failure) {
  return failure.starts_with(kLimitReason);
}

std::optional<std::uint64_t> limit_in(std::string_view failure) {
  return parse_integer<std::uint64_t>(first_word(after(failure, kLimitValue)));
}

}  // namespace gpuprof::frameworks::compile
