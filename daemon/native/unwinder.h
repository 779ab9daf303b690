#pragma once

#include "daemon/native/cfi_stepper.h"

namespace gpuprof::native {

struct NativeStack {
  std::vector<NativeFrame> frames;  // Innermost first.
  bool reached_root = false;
};

// Unwinds the stack copies of one process. Where unwind entries give out, as in
// MKL's kernels, it scans the stack for the return address.
class Unwinder {
 public:
  explicit Unwinder(const std::shared_ptr<const CodeMap>& code)
      : code_(code), stepper_(code) {}

  NativeStack unwind(const StackCopy& stack);

  // Where the function at `pc` begins, if it has an unwind entry.
  std::optional<Address> function_start(Address pc) {
    return stepper_.function_start(pc);
  }

 private:
  enum class Fit { kImpossible, kPossible, kCertain };

  bool continue_from(const StackCopy& stack, const os::Registers& registers,
                     int scans_left, std::vector<NativeFrame>& frames);
  bool scan(const StackCopy& stack, std::optional<Address> frame_pointer,
            int scans_left, std::vector<NativeFrame>& frames);
  Fit fit(Address return_address, Address callee_pc);

  std::shared_ptr<const CodeMap> code_;
  CfiStepper stepper_;
  int trials_left_ = 0;
};

}  // namespace gpuprof::native
