// What a snapshot of PyTorch's may cost, and how one is refused. docs/memory.md
// states the same figures.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

#include "lib/base/error.h"

namespace gpuprof::profile::snapshots {

// Of a pickle's values in memory. Real ones take up to 5 times the file's size.
inline constexpr std::uint64_t kMaxValuesBytes = std::uint64_t{4} << 30;
inline constexpr std::uint64_t kMaxValuesExpansion = 12;
inline constexpr std::uint64_t kValuesCheckedFrom = 16 << 20;

inline constexpr std::uint64_t kMaxStringBytes = 16 << 20;
inline constexpr std::uint64_t kMaxNameBytes = 256 << 20;  // Of all frames.
inline constexpr std::uint64_t kMaxDevices = 256;
// A petabyte, for each size and for a device's sum of them.
inline constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 50;

inline Error no_snapshot(std::string_view path, std::string_view why) {
  return {ErrorCode::kFailed,
          fmt::format("{} is not a memory snapshot of PyTorch: {}", path, why),
          "name a file that torch.cuda.memory._dump_snapshot() wrote"};
}

// The history is read backwards from the last state, so a part is of no use.
inline Error incomplete(std::string_view path) {
  return {ErrorCode::kFailed,
          fmt::format("{} is cut short or damaged, and a memory snapshot can "
                      "only be read whole",
                      path),
          "copy the file again, or dump it again and let the job finish "
          "writing it"};
}

inline Error too_large(std::string_view path, std::string_view why) {
  return {ErrorCode::kUnsupported,
          fmt::format("{} is too large: {}", path, why),
          "record less history, as with "
          "_record_memory_history(max_entries=100_000)"};
}

}  // namespace gpuprof::profile::snapshots
