#include "lib/arch/thread_borrowing.h"

// From the CPU's own thread_borrowing.cpp.
extern "C" {
[[gnu::visibility("hidden")]] extern const std::byte gpuprof_loader_begin;
[[gnu::visibility("hidden")]] extern const std::byte gpuprof_loader_end;
}

namespace gpuprof::arch {

std::vector<std::byte> loader_code(const LoaderPlan& plan) {
  const std::byte* begin = &gpuprof_loader_begin;
  // To the compiler these are two objects of one byte each.
  asm("" : "+r"(begin));
  std::vector<std::byte> code(
      begin, begin + (reinterpret_cast<Address>(&gpuprof_loader_end) -
                      reinterpret_cast<Address>(begin)));
  const auto data = std::as_bytes(std::span(&plan, 1));
  code.insert(code.end(), data.begin(), data.end());
  return code;
}

}  // namespace gpuprof::arch
