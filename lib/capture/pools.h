// The allocators whose events a capture can have.
#pragma once

#include <string_view>

namespace gpuprof::capture {

inline constexpr std::string_view kCpuPool = "cpu";
inline constexpr std::string_view kCudaPool = "cuda";
inline constexpr std::string_view kDriverPool = "driver";
inline constexpr std::string_view kHostPool = "host";  // It is sampled.

}  // namespace gpuprof::capture
