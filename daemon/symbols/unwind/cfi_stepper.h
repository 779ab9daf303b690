// Unwind entries, followed over a copy of a stack and the files of a code map.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/symbols/elf/module.h"

namespace gpuprof::symbols {

// What a thread's registers and stack were at one moment.
struct StackCopy {
  arch::Registers registers;
  Address start = 0;  // The address of bytes[0].
  std::vector<std::byte> bytes;
  bool clipped = false;  // The stack goes on past the copy.

  std::optional<Address> word_at(Address address) const {
    const Address offset = address - start;
    if (offset > bytes.size() || bytes.size() - offset < sizeof(Address)) {
      return std::nullopt;
    }
    return load<Address>(bytes.data() + offset);
  }
};

struct NativeFrame {
  // Within the instruction that is running: in a caller, the call. Zero marks a
  // gap, where frames may be missing.
  Address pc = 0;
  Address sp = 0;
  bool interrupted = false;  // By a signal, and so not at a call.
};

struct Function {
  Address start;
  Address end;
};

// Follows unwind entries for as long as there are any. It never guesses. It
// belongs to its Unwinder's thread.
class CfiStepper {
 public:
  static constexpr std::size_t kMaxFrames = 32'768;

  explicit CfiStepper(std::shared_ptr<const CodeMap> code);
  CfiStepper(const CfiStepper&) = delete;
  CfiStepper& operator=(const CfiStepper&) = delete;
  ~CfiStepper();

  struct Result {
    bool reached_root = false;
    // The rest is of the last frame, if the root was not reached.
    std::optional<Address> frame_pointer = {};
    // Known only in a frame that is not at a call.
    std::optional<Address> link_register = {};
    // Its caller's stack pointer, if all that is missing is that register.
    std::optional<Address> nameless_caller_sp = {};
  };

  // Appends the frame that `registers` describe, and its callers.
  Result follow(const StackCopy& stack, const arch::Registers& registers,
                std::vector<NativeFrame>& frames);

  // Of a frame at `pc` whose stack pointer is at least `least_sp`. On x86-64 a
  // return address is the first word of its callee's frame, and that is exact.
  // On aarch64 it may be anywhere there, so the frame pointer has to tell.
  arch::Registers registers_at(Address pc, Address least_sp,
                               std::optional<Address> frame_pointer);

  // The function at `pc`, if it has an unwind entry.
  std::optional<Function> function_at(Address pc);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace gpuprof::symbols
