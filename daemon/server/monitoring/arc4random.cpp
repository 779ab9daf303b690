// Debian's libevent.a calls these two. glibc has them only from 2.36, and the
// packages must run on 2.35.
#include <openssl/rand.h>

#include <cstdint>
#include <cstdlib>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void arc4random_buf(void* buffer, std::size_t size) noexcept {
  if (RAND_bytes(static_cast<unsigned char*>(buffer), static_cast<int>(size)) !=
      1) {
    std::abort();  // As glibc's does.
  }
}

extern "C" std::uint32_t arc4random() noexcept {
  std::uint32_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}
