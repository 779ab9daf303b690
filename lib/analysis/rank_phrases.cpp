#include "lib/analysis/rank_phrases.h"

#include <fmt/format.h>

#include "lib/base/text.h"

namespace gpuprof::analysis {

std::string ranks_text(std::vector<int> numbers) {
  constexpr std::size_t kRunsListed = 8;
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  std::vector<std::string> runs;
  for (auto first = numbers.begin(); first != numbers.end();) {
    if (runs.size() == kRunsListed) {
      return fmt::format("ranks {} and {} more", fmt::join(runs, ","),
                         numbers.end() - first);
    }
    auto last = first;
    while (last + 1 != numbers.end() && last[1] - 1 == *last) ++last;
    runs.push_back(first == last ? std::to_string(*first)
                                 : fmt::format("{}-{}", *first, *last));
    first = last + 1;
  }
  return fmt::format("rank{} {}", numbers.size() == 1 ? "" : "s",
                     fmt::join(runs, ","));
}

std::string ranks_text(std::span<const Rank* const> ranks) {
  std::vector<int> numbers;
  for (const Rank* rank : ranks) numbers.push_back(rank->number);
  return ranks_text(std::move(numbers));
}

std::string position_text(const Position& position) {
  const Frame* place = position.place;
  if (place == nullptr) return position.what;
  return place->kind == Frame::Kind::kPython
             ? fmt::format("{} at {}:{}", position.what, base_name(place->file),
                           place->line)
             : fmt::format("{} in {}", position.what, place->name);
}

std::vector<Crowd> crowds_of(std::span<const Rank> ranks) {
  std::vector<Crowd> crowds;
  std::map<Position, std::size_t> indices;
  for (const Rank& rank : ranks) {
    const auto [entry, added] =
        indices.try_emplace(rank.position, crowds.size());
    if (added) crowds.push_back({rank.position, {}});
    crowds[entry->second].ranks.push_back(&rank);
  }
  std::ranges::stable_sort(crowds, std::greater(), [](const Crowd& crowd) {
    return crowd.ranks.size();
  });
  return crowds;
}

std::string crowds_text(std::span<const Crowd> crowds) {
  constexpr std::size_t kListed = 4;
  std::vector<std::string> parts;
  for (const Crowd& crowd : crowds.first(std::min(crowds.size(), kListed))) {
    parts.push_back(ranks_text(crowd.ranks) + ": " +
                    position_text(crowd.position));
  }
  if (crowds.size() > kListed) {
    parts.push_back(fmt::format("{} more elsewhere", crowds.size() - kListed));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string capitalized(std::string text) {
  if (!text.empty()) {
    text[0] =
        static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  }
  return text;
}

}  // namespace gpuprof::analysis
