#pragma once

#include "daemon/symbols/unwind/call_checker.h"

namespace gpuprof::symbols {

struct NativeStack {
  std::vector<NativeFrame> frames;  // Innermost first.
  bool reached_root = false;
};

// Unwinds the stack copies of one process. Where code has no unwind entry, as
// in MKL's kernels, it scans the stack for the return address. It belongs to
// one thread, as do the modules in its code map.
class Unwinder {
 public:
  explicit Unwinder(const std::shared_ptr<const CodeMap>& code)
      : code_(*code), stepper_(code), calls_(*code, stepper_) {}

  NativeStack unwind(const StackCopy& stack, bool may_scan = true);

  // The function at `pc`, if it has an unwind entry.
  std::optional<Function> function_at(Address pc) {
    return stepper_.function_at(pc);
  }

 private:
  // The frame whose caller the scan looks for.
  struct Stuck {
    NativeFrame frame;
    CfiStepper::Result known;
    int scans_left;
  };
  struct Candidate {
    std::vector<NativeFrame> frames;  // Up to the root.
    bool certain;  // The first of them calls the stuck function by name.
  };

  const Module* module_at(Address pc) const;
  bool is_generated(Address pc) const;
  // Goes on from where `followed` has ended, for as long as that is in one.
  CfiStepper::Result pass_trampolines(const StackCopy& stack,
                                      CfiStepper::Result followed,
                                      std::vector<NativeFrame>& frames);
  std::optional<Candidate> try_slot(const StackCopy& stack, const Stuck& stuck,
                                    Address slot);
  std::optional<Candidate> try_link_register(const StackCopy& stack,
                                             const Stuck& stuck);
  std::optional<Candidate> try_caller(const StackCopy& stack,
                                      const Stuck& stuck,
                                      const arch::Registers& registers,
                                      bool certain);
  bool scan(const StackCopy& stack, const CfiStepper::Result& known,
            int scans_left, std::vector<NativeFrame>& frames);
  bool calls_fit(std::span<const NativeFrame> frames);
  bool calls_fit_up_to_generated(std::span<const NativeFrame> frames);

  const CodeMap& code_;
  CfiStepper stepper_;
  CallChecker calls_;
  int trials_left_ = 0;
};

}  // namespace gpuprof::symbols
