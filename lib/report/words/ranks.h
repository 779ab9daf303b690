// Sets of ranks, and where they are, in words.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/analysis/evidence/position.h"

namespace gpuprof::report {

// "rank 1", or "ranks 0,2-511". A long list is cut short, and counted.
std::string ranks_text(std::vector<int> numbers);

// "all_reduce", "lock".
std::string_view doing_text(const analysis::Position& position);

// "all_reduce at train.py:49".
std::string position_text(const analysis::Position& position);

// "ranks 0,2-511: all_reduce at train.py:49".
std::string position_text(const analysis::RanksAt& group);

// The first few of those, joined.
std::string positions_text(std::span<const analysis::RanksAt> groups);

}  // namespace gpuprof::report
