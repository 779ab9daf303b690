// The libraries whose threads share the work of one operator.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gpuprof::frameworks {

enum class ThreadPool : std::uint8_t { kOther, kOpenMp, kOpenBlas };

struct ThreadPoolLibrary {
  std::string_view prefix;  // Of the file's name. Wheels append a hash.
  ThreadPool pool;
};

inline constexpr auto kThreadPoolLibraries = std::to_array<ThreadPoolLibrary>({
    {"libgomp", ThreadPool::kOpenMp},
    {"libiomp", ThreadPool::kOpenMp},
    {"libomp.", ThreadPool::kOpenMp},
    {"libomp-", ThreadPool::kOpenMp},
    {"libopenblas", ThreadPool::kOpenBlas},
    {"libscipy_openblas", ThreadPool::kOpenBlas},
});

constexpr ThreadPool thread_pool_of(std::string_view library_name) {
  for (const auto& [prefix, pool] : kThreadPoolLibraries) {
    if (library_name.starts_with(prefix)) return pool;
  }
  return ThreadPool::kOther;
}

}  // namespace gpuprof::frameworks
