#pragma once

#include <cstdlib>
#include <random>
#include <span>

#include "lib/base/text.h"

namespace gpuprof {

// A quick run by default. `tools/test --long` asks for more.
inline int fuzz_rounds(int quick) {
  const char* factor = std::getenv("GPUPROF_FUZZ_FACTOR");
  return quick *
         (factor == nullptr ? 1 : parse_integer<int>(factor).value_or(1));
}

// Overwrites a few bytes, favouring the values that break lengths and indices.
inline void damage(std::span<char> bytes, std::mt19937_64& random) {
  for (std::size_t hits = 1 + random() % 8; hits > 0 && !bytes.empty();
       --hits) {
    const std::uint64_t choice = random();
    bytes[random() % bytes.size()] =
        static_cast<char>(choice % 4 == 0   ? 0
                          : choice % 4 == 1 ? 0xFF
                                            : choice >> 8);
  }
}

}  // namespace gpuprof
