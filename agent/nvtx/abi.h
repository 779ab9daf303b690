// The little of NVTX's interface for tools that the agent uses.
// nvtx_abi_check.cpp holds it against NVIDIA's header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gpuprof::agent::nvtx {

inline constexpr std::uint32_t kCallbackExports = 1;

struct CallbackExports {
  std::size_t size;
  int (*get_function_table)(int module, void**** table, unsigned* size);
};

// A place in the function tables.
struct Entry {
  int module;
  unsigned index;
};
inline constexpr Entry kPushWithAttributes = {1, 8};
inline constexpr Entry kPush = {1, 9};
inline constexpr Entry kPushWide = {1, 10};
inline constexpr Entry kPop = {1, 11};
inline constexpr Entry kPushInDomain = {5, 4};
inline constexpr Entry kPopInDomain = {5, 5};
inline constexpr Entry kRegisterString = {5, 10};

inline constexpr std::int32_t kAsciiMessage = 1;
inline constexpr std::int32_t kRegisteredMessage = 3;

struct Attributes {
  std::array<std::byte, 32> unused;
  std::int32_t message_type;
  const char* message;
};

}  // namespace gpuprof::agent::nvtx
