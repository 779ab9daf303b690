#pragma once

#include <emmintrin.h>

namespace gpuprof::arch {

// Consecutive bytes in a vector register. Every x86-64 CPU has SSE2.
class ByteBlock {
 public:
  static constexpr int kSize = sizeof(__m128i);

  // Reads kSize bytes, which need not be aligned.
  explicit ByteBlock(const char* bytes)
      : bytes_(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes))) {}

  // Bit i is set if byte i is `wanted`.
  unsigned mask_of(char wanted) const {
    return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes_, _mm_set1_epi8(wanted)));
  }

 private:
  __m128i bytes_;
};

}  // namespace gpuprof::arch
