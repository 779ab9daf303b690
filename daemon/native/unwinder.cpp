#include "daemon/native/unwinder.h"

#include "lib/os/process.h"

namespace gpuprof::native {
namespace {

constexpr int kMaxScans = 8;    // In one stack.
constexpr int kMaxTrials = 64;  // Of candidates, in one stack.
constexpr Address kWord = sizeof(Address);

}  // namespace

NativeStack Unwinder::unwind(const StackCopy& stack) {
  NativeStack result;
  trials_left_ = kMaxTrials;
  result.reached_root =
      continue_from(stack, stack.registers, kMaxScans, result.frames);
  return result;
}

bool Unwinder::continue_from(const StackCopy& stack,
                             const os::Registers& registers, int scans_left,
                             std::vector<NativeFrame>& frames) {
  const CfiStepper::Result result = stepper_.follow(stack, registers, frames);
  // Without the root in the copy, no candidate could be proved.
  return result.reached_root ||
         (scans_left > 0 && !stack.clipped &&
          scan(stack, result.frame_pointer, scans_left - 1, frames));
}

// Whether the call before `return_address` can have led to `callee_pc`.
Unwinder::Fit Unwinder::fit(Address return_address, Address callee_pc) {
  const CodeRange* range = os::find_range(*code_, return_address);
  const auto bias = range == nullptr ? std::nullopt : range->bias();
  const auto call =
      bias ? range->module->call_before(return_address - *bias) : std::nullopt;
  if (!call) return Fit::kImpossible;
  if (!call->target) return Fit::kPossible;

  const Address target = *call->target + *bias;
  const auto callee = function_start(callee_pc);
  if (callee == target) return Fit::kCertain;
  // Two pieces of code without entries may be one function, or call each other.
  return !callee && !function_start(target) ? Fit::kPossible : Fit::kImpossible;
}

// Unused parts of a frame hold return addresses from calls that are long over,
// and those often unwind to the root too. So a candidate must also fit the
// frame below it, and its own caller must fit the candidate. Rejecting a true
// one (at a tail call, say) only widens the gap.
bool Unwinder::scan(const StackCopy& stack,
                    std::optional<Address> frame_pointer, int scans_left,
                    std::vector<NativeFrame>& frames) {
  const NativeFrame stuck = frames.back();
  const std::size_t known = frames.size();
  for (Address slot = stuck.sp; trials_left_ > 0; slot += kWord) {
    const auto candidate = stack.word_at(slot);
    if (!candidate) break;
    const Fit below = fit(*candidate, stuck.pc);
    if (below == Fit::kImpossible || !function_start(*candidate - 1)) continue;
    --trials_left_;

    // Code with a frame pointer pushes the caller's first; other code may not
    // have touched it. Either way it points up the stack, if it is one at all.
    os::Registers registers(slot + kWord, *candidate - 1);
    for (const auto& guess : {frame_pointer, stack.word_at(slot - kWord)}) {
      if (guess && *guess > slot && stack.word_at(*guess))
        registers.set(os::Registers::kFramePointer, *guess);
    }
    if (below != Fit::kCertain) frames.push_back({.pc = 0, .sp = slot});
    const std::size_t found = frames.size();
    if (continue_from(stack, registers, scans_left, frames)) {
      const bool has_caller =
          frames.size() > found + 1 && frames[found + 1].pc != 0;
      if (!has_caller ||
          fit(frames[found + 1].pc + 1, frames[found].pc) != Fit::kImpossible)
        return true;
    }
    frames.resize(known);
  }
  return false;
}

}  // namespace gpuprof::native
