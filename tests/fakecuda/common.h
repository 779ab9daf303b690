// What every stand-in agrees on. README.md lists the settings.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace fakecuda {

inline uint64_t setting(const char* name, uint64_t otherwise = 0) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != '\0' ? std::strtoull(text, nullptr, 10)
                                          : otherwise;
}

inline bool has_fault(std::string_view name) {
  const char* list = std::getenv("FAKECUDA_FAULTS");
  return list != nullptr &&
         (',' + std::string(list) + ',').find(',' + std::string(name) + ',') !=
             std::string::npos;
}

inline int device_count() {
  static const int count = static_cast<int>(setting("FAKECUDA_DEVICES", 1));
  return count;
}

inline uint64_t device_capacity() {
  static const uint64_t bytes = setting("FAKECUDA_MEMORY_MB", 16384) << 20;
  return bytes;
}

inline uint64_t default_kernel_ns() {
  static const uint64_t duration = setting("FAKECUDA_KERNEL_NS", 5000);
  return duration;
}

inline constexpr const char* kDeviceName = "Fake GPU";

// README.md shows how this reads as text.
inline std::array<uint8_t, 16> device_uuid(int device) {
  return {
      0xfa, 0xce, 0xc0, 0xda, 0x01, 0x23, 0x45, 0x67,
      0x89, 0xab, 0,    0,    0,    0,    0,    static_cast<uint8_t>(device)};
}

// The clock of the simulated devices, in nanoseconds.
inline uint64_t now() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

[[noreturn]] inline void rule_broken(const char* what,
                                     const char* detail = "") {
  std::fprintf(stderr, "fakecuda: rule broken: %s%s\n", what, detail);
  std::abort();
}

template <typename T, typename Value>
void set_if_wanted(T* output, Value value) {
  if (output != nullptr) *output = value;
}

// Never destroyed, since programs call CUDA from their own exit handlers.
template <typename T>
T& immortal() {
  static T* const instance = new T();
  return *instance;
}

}  // namespace fakecuda
