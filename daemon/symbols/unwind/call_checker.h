#pragma once

#include <map>

#include "daemon/symbols/unwind/cfi_stepper.h"

namespace gpuprof::symbols {

// Judges from the code whether a return address belongs above a frame. It
// belongs to its Unwinder's thread.
class CallChecker {
 public:
  // From the worst to the best.
  enum class Fit {
    kImpossible,
    // It calls another function, which may have jumped anywhere.
    kByUnknownJump,
    kPossible,  // It calls through a pointer.
    kCertain,
  };

  CallChecker(const CodeMap& code, CfiStepper& stepper)
      : code_(code), stepper_(stepper) {}

  // Whether the call before `return_address` can have led to `callee_pc`.
  Fit fit(Address return_address, Address callee_pc);

  // Whether there is a call before it at all.
  bool follows_call(Address return_address) const;

 private:
  struct Place {
    Module& module;
    Address bias;
  };

  std::optional<Place> place_of(Address address) const;
  std::optional<Address> function_start(Address pc);
  Fit reaches(const Place& place, Address target, Address callee_pc,
              int jumps_left);
  Fit reaches_by_jump(const Place& place, Address target, Address callee_pc,
                      int jumps_left);

  const CodeMap& code_;
  CfiStepper& stepper_;
  std::map<std::pair<Address, Address>, Fit> known_;  // By target and callee.
};

}  // namespace gpuprof::symbols
