#pragma once

#include <cstddef>
#include <string>

namespace gpuprof::symbols {

inline constexpr std::size_t kMaxNameBytes = 16 << 10;

// Returns `name` itself if it is not a mangled name of C++ or Rust.
std::string demangle(const std::string& name);

}  // namespace gpuprof::symbols
