#pragma once

#include <functional>

#include "lib/cpython/runtime.h"
#include "lib/cpython/stack_reader.h"

namespace gpuprof::cpython {

// An interpreter's memory built by hand, so that a test can damage it or change
// it between two reads. Real interpreters are in tests/e2e.
class FakePython final : public os::Memory {
 public:
  static constexpr Address kBase = 0x10000;

  explicit FakePython(const ReleaseLayout& release);

  std::size_t read_some(Address address, std::span<std::byte> into) override;

  // A function whose instruction `n` is on line `first_line + n`.
  Address add_code(const std::string& name, int first_line);

  // Pushes a frame that is at `instruction`, and returns its address.
  Address call(Address code, int instruction);

  // Makes the code object at `code` a new one, as a recompilation can.
  void recompile(Address code, const std::string& name);

  // What the reader reads between its two copies.
  Address pivot() const {
    return runtime.layout.cframe_frame == kAbsent
               ? thread.address
               : cframe_ + runtime.layout.cframe_frame;
  }

  template <typename T>
  void put(Address address, Offset field, T value) {
    if (field != kAbsent) {
      std::memcpy(&bytes[address + field - kBase], &value, sizeof value);
    }
  }

  Runtime runtime;
  ThreadStateId thread;
  std::vector<char> bytes;
  std::size_t bytes_read = 0;
  std::function<void(Address)> before_read;

 private:
  Address allocate(std::size_t size);
  Address add_string(const std::string& text);
  void set_current(Address frame);

  Address code_type_ = 0;
  Address cframe_ = 0;
  Address current_ = 0;
  std::uint32_t versions_ = 0;
};

}  // namespace gpuprof::cpython
