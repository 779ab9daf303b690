// Compares many bytes at once.
#pragma once

#if defined(__x86_64__)
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

namespace gpuprof::arch {

// Consecutive bytes in a vector register. Every x86-64 CPU has SSE2, and every
// aarch64 CPU NEON.
class ByteBlock {
 public:
  static constexpr int kSize = 16;

  // Reads kSize bytes, which need not be aligned.
  explicit ByteBlock(const char* bytes) {
    __builtin_memcpy(&bytes_, bytes, kSize);
  }

  // Bit i is set if byte i is `wanted`.
  unsigned mask_of(char wanted) const {
#if defined(__x86_64__)
    return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes_, _mm_set1_epi8(wanted)));
#else
    const uint8x16_t bits =
        vandq_u8(vceqq_u8(bytes_, vdupq_n_u8(wanted)),
                 vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
    return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
#endif
  }

 private:
#if defined(__x86_64__)
  __m128i bytes_;
#else
  uint8x16_t bytes_;
#endif
};

}  // namespace gpuprof::arch
