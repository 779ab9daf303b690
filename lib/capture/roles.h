// The values of Process.role.
#pragma once

#include <string_view>

namespace gpuprof::capture {

inline constexpr std::string_view kLauncher = "launcher";
inline constexpr std::string_view kRank = "rank";
inline constexpr std::string_view kDataLoaderWorker = "DataLoader worker";

}  // namespace gpuprof::capture
