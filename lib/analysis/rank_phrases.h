// Sets of ranks, and where they are, in words.
#pragma once

#include "lib/analysis/ranks/ranks.h"

namespace gpuprof::analysis {

// "rank 1", or "ranks 0,2-511". A long list is cut short, and counted.
std::string ranks_text(std::vector<int> numbers);
std::string ranks_text(std::span<const Rank* const> ranks);

// "all_reduce at train.py:49".
std::string position_text(const Position& position);

struct Crowd {
  Position position;
  std::vector<const Rank*> ranks;
};

// The ranks by their positions, the largest group first.
std::vector<Crowd> crowds_of(std::span<const Rank> ranks);

// "ranks 0,2-511: all_reduce at train.py:49; rank 1: lock at train.py:35".
std::string crowds_text(std::span<const Crowd> crowds);

std::string capitalized(std::string text);

}  // namespace gpuprof::analysis
