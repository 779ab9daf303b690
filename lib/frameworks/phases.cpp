#include "lib/frameworks/phases.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>
#include <vector>

namespace gpuprof::frameworks {
namespace {

// In lower case, from snake_case and camelCase alike.
std::vector<std::string> words_in(std::string_view names) {
  std::vector<std::string> words(1);
  bool follows_lower = false;
  for (const unsigned char c : names) {
    const bool is_letter = std::isalpha(c) != 0;
    if (!is_letter || (follows_lower && std::isupper(c) != 0)) {
      words.emplace_back();
    }
    if (is_letter) words.back() += static_cast<char>(std::tolower(c));
    follows_lower = std::islower(c) != 0;
  }
  return words;
}

}  // namespace

Phase phase_suggested_by(std::string_view names) {
  const std::vector<std::string> words = words_in(names);
  const auto has = [&words](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  if (has({"train", "training", "fit", "load", "restore", "resume"})) {
    return Phase::kOther;
  }
  if (has({"save", "write", "dump", "store"}) &&
      has({"checkpoint", "ckpt", "snapshot", "model", "weights", "state"})) {
    return Phase::kCheckpoint;
  }
  const bool evaluates =
      has({"eval", "evaluate", "evaluation", "val", "valid", "validate",
           "validation", "test", "testloader", "valloader"}) ||
      (has({"estimate"}) && has({"loss"}));
  return evaluates ? Phase::kEvaluation : Phase::kOther;
}

}  // namespace gpuprof::frameworks
