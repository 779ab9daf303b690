// What a trace may cost. docs/traces.md states the same figures.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuprof::profile::traces {

inline constexpr std::uint64_t kMaxTextBytes = std::uint64_t{16} << 30;
inline constexpr std::size_t kMaxValueBytes = 64 << 20;
inline constexpr int kMaxNesting = 100;
inline constexpr std::uint64_t kMaxEvents = 50'000'000;
inline constexpr std::size_t kMaxStackDepth = 2048;

// Real traces pack 10 to 30 times, and gzip's own limit is 1032.
inline constexpr std::uint64_t kMaxExpansion = 250;
inline constexpr std::uint64_t kExpansionCheckedFrom = 32 << 20;

inline constexpr const char* kRecordLess =
    "record fewer steps, as with torch.profiler.schedule()";

}  // namespace gpuprof::profile::traces
