#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace gpuprof {

// An address in another process. It is never dereferenced here.
using Address = std::uint64_t;

// Copies a value out of a buffer that need not be aligned for it.
template <typename T>
T load(const std::byte* bytes, std::ptrdiff_t offset = 0) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

template <typename T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// Mixes integers into one value for a hash table.
template <typename... Integers>
constexpr std::size_t hash_of(Integers... values) {
  std::uint64_t hash = 0;
  ((hash = (hash ^ static_cast<std::uint64_t>(values)) * 0x9E3779B97F4A7C15U,
    hash ^= hash >> 32),
   ...);
  return hash;
}

}  // namespace gpuprof
