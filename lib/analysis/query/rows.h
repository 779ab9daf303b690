#pragma once

#include <map>
#include <span>

#include "lib/analysis/query/view.h"

namespace gpuprof::analysis {

enum class Grouping {
  kFunction,
  kLine,
  kOwnLine,
  kOperator,
  kKernel,
  kStack,
  kThread,
  kRank
};

struct Row {
  Frame frame;  // Only `name` is set where the row is no frame.
  std::uint64_t self = 0;
  std::uint64_t total = 0;

  // When grouping by thread or rank.
  const Thread* thread = nullptr;
  std::map<State, std::uint64_t> states = {};

  // Of the events in `self`.
  std::uint64_t events = 0;
  std::uint64_t bytes = 0;
  // When grouping by kernel: how many of each of the profile's event types.
  std::map<std::uint32_t, std::uint64_t> types = {};
};

// Largest self first. Every sample is in the `self` of exactly one row, and in
// the `total` of a row at most once.
//
// kOwnLine is like kLine, but charges libraries to the user's line that called
// them.
std::vector<Row> group(const View& view, std::span<const Sample> samples,
                       Grouping grouping);

std::uint64_t sum(std::span<const Sample> samples);

}  // namespace gpuprof::analysis
