#pragma once

#include <array>
#include <span>

#include "lib/base/bytes.h"

namespace gpuprof::agent {

// The calling thread's native frames below its innermost line of Python.
class NativeStack {
 public:
  void capture();

  // Innermost first, each an address within the call.
  std::span<const Address> frames() const {
    return std::span(frames_).first(size_);
  }

  static constexpr std::size_t kMaxFrames = 256;

 private:
  std::array<Address, kMaxFrames> frames_;
  std::size_t size_ = 0;
};

// To be called before the first capture().
void prepare_native_stacks();

// Leaves out the object that holds `address`, and whatever it has called.
void hide_from_native_stacks(const void* address);

}  // namespace gpuprof::agent
