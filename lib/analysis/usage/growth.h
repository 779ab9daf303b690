// Memory that keeps growing, as opposed to memory that jumps, swings or has
// stopped.
#pragma once

#include <optional>
#include <span>

#include "lib/analysis/query/model.h"

namespace gpuprof::analysis {

struct Growth {
  std::uint64_t bytes = 0;
  Nanos duration = 0;

  std::uint64_t bytes_per_second() const {
    return static_cast<std::uint64_t>(static_cast<double>(bytes) /
                                      to_seconds(duration));
  }
};

struct Level {
  Nanos time = 0;
  std::int64_t bytes = 0;
};

// The lowest level in each quarter of the series must be well above that of the
// quarter before.
std::optional<Growth> steady_growth(std::span<const Level> levels);

// Of resident memory that is in no file. Reading a mapped file is no leak.
std::optional<Growth> resident_growth(const Usage& usage);

// Of a forked process's private memory, beyond the growth of its resident
// memory: pages that it shared have become its own.
std::optional<Growth> copied_growth(const Profile& profile,
                                    const Process& process);

// Whether its pages were counted often enough for copied_growth() to tell.
bool has_enough_page_counts(const Usage& usage);

}  // namespace gpuprof::analysis
