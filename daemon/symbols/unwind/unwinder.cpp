#include "daemon/symbols/unwind/unwinder.h"

#include "lib/os/proc/process.h"

namespace gpuprof::symbols {
namespace {

using Fit = CallChecker::Fit;

// In one stack.
constexpr int kMaxScans = 64;
constexpr int kMaxTrials = 512;

constexpr Address kWord = sizeof(Address);

}  // namespace

NativeStack Unwinder::unwind(const StackCopy& stack, bool may_scan) {
  NativeStack result;
  const CfiStepper::Result followed = pass_trampolines(
      stack, stepper_.follow(stack, stack.registers, result.frames),
      result.frames);
  trials_left_ = kMaxTrials;

  // Without the root in the copy, no candidate could be proved.
  result.reached_root = followed.reached_root ||
                        (may_scan && !stack.clipped &&
                         scan(stack, followed, kMaxScans, result.frames));
  return result;
}

bool Unwinder::calls_fit(std::span<const NativeFrame> frames) {
  for (std::size_t i = 1; i < frames.size(); ++i) {
    // The kernel, not a call, put a handler's return address there.
    const bool by_signal = frames[i].interrupted ||
                           (i + 1 < frames.size() && frames[i + 1].interrupted);
    if (!by_signal &&
        calls_.fit(frames[i].pc + 1, frames[i - 1].pc) == Fit::kImpossible) {
      return false;
    }
  }
  return true;
}

// The calls that generated code makes cannot be checked.
bool Unwinder::calls_fit_up_to_generated(std::span<const NativeFrame> frames) {
  return calls_fit(
      frames.first(frames.size() - (is_generated(frames.back().pc) ? 1 : 0)));
}

const Module* Unwinder::module_at(Address pc) const {
  const CodeRange* range = os::find_range(code_, pc);
  return range == nullptr ? nullptr : range->module.get();
}

bool Unwinder::is_generated(Address pc) const {
  const CodeRange* range = os::find_range(code_, pc);
  return range != nullptr && !range->module;
}

// Under -X perf, CPython calls its evaluator through a few generated
// instructions for each Python function. Their frame is two words, the second
// of which is the return address. So it needs no scan, and leaves no gap.
CfiStepper::Result Unwinder::pass_trampolines(
    const StackCopy& stack, CfiStepper::Result followed,
    std::vector<NativeFrame>& frames) {
  std::vector<NativeFrame> callers;
  while (!followed.reached_root && frames.size() > 1 &&
         frames.size() < CfiStepper::kMaxFrames &&
         is_generated(frames.back().pc)) {
    const NativeFrame trampoline = frames.back();
    const Address return_address =
        stack.word_at(trampoline.sp + kWord).value_or(0);
    if (module_at(return_address) != module_at(frames.end()[-2].pc) ||
        calls_.fit(return_address, trampoline.pc) == Fit::kImpossible) {
      break;
    }
    arch::Registers registers(trampoline.sp + 2 * kWord, return_address - 1);
    // The first word is the caller's frame pointer, or else padding.
    registers.set(arch::Registers::kFramePointer,
                  followed.frame_pointer == trampoline.sp
                      ? stack.word_at(trampoline.sp)
                      : followed.frame_pointer);
    callers.clear();
    const CfiStepper::Result next = stepper_.follow(stack, registers, callers);
    const bool ends_well = next.reached_root || is_generated(callers.back().pc);
    if (!ends_well || !calls_fit_up_to_generated(callers)) break;
    frames.insert(frames.end(), callers.begin(), callers.end());
    followed = next;
  }
  return followed;
}

// The unused part of a large frame still holds return addresses of calls that
// ended long ago, and those stale chains often unwind to the root too. But such
// a chain must join the true one somewhere, mostly at a call of some other
// function. So every call on the way has to fit. Rejecting a true candidate
// only widens the gap.
std::optional<Unwinder::Candidate> Unwinder::try_slot(const StackCopy& stack,
                                                      const Stuck& stuck,
                                                      Address slot) {
  const Address return_address =
      arch::without_signature(stack.word_at(slot).value_or(0));
  // GCC begins a frame with these two words. Its function is then the gap.
  const bool is_of_nameless_caller =
      arch::saved_frame_pointer_slot(slot) == stuck.known.nameless_caller_sp &&
      calls_.follows_call(return_address);
  const Fit fit = is_of_nameless_caller
                      ? Fit::kPossible
                      : calls_.fit(return_address, stuck.frame.pc);
  if (fit < Fit::kPossible || !function_at(return_address - 1) ||
      trials_left_-- <= 0) {
    return std::nullopt;
  }

  // Code with a frame pointer pushes the caller's first; other code may not
  // have touched it. Either way it points up the stack, if it is one at all.
  std::optional<Address> frame_pointer;
  for (const auto& guess :
       {stuck.known.frame_pointer,
        stack.word_at(arch::saved_frame_pointer_slot(slot))}) {
    if (guess && *guess > slot && stack.word_at(*guess)) frame_pointer = guess;
  }
  return try_caller(
      stack, stuck,
      stepper_.registers_at(return_address - 1, slot + kWord, frame_pointer),
      fit == Fit::kCertain);
}

// It is the return address unless the function has put it aside. The frame
// pointer then leads to that copy, which the scan will find.
std::optional<Unwinder::Candidate> Unwinder::try_link_register(
    const StackCopy& stack, const Stuck& stuck) {
  if (!stuck.known.link_register || function_at(stuck.frame.pc)) {
    return std::nullopt;
  }
  const std::optional<Address> frame_pointer = stuck.known.frame_pointer;
  const Address link = arch::without_signature(*stuck.known.link_register);
  const auto saved = stack.word_at(frame_pointer.value_or(0) + kWord);
  if (link == arch::without_signature(saved.value_or(0)) ||
      !function_at(link - 1) || !calls_.follows_call(link)) {
    return std::nullopt;
  }
  return try_caller(
      stack, stuck,
      stepper_.registers_at(link - 1, stuck.frame.sp, frame_pointer), true);
}

std::optional<Unwinder::Candidate> Unwinder::try_caller(
    const StackCopy& stack, const Stuck& stuck,
    const arch::Registers& registers, bool certain) {
  Candidate candidate{.frames = {}, .certain = certain};
  std::vector<NativeFrame>& frames = candidate.frames;
  CfiStepper::Result followed = stepper_.follow(stack, registers, frames);
  if (!calls_fit_up_to_generated(frames)) return std::nullopt;
  followed = pass_trampolines(stack, followed, frames);
  // Nothing above generated code can show that the chain below it is stale.
  if (is_generated(frames.back().pc) && !candidate.certain) return std::nullopt;
  if (followed.reached_root) return candidate;

  // A stale chain gets stuck too, so scan again only for a good reason.
  const bool has_cause = !function_at(frames.back().pc) ||
                         (candidate.certain && !followed.frame_pointer);
  if (has_cause && scan(stack, followed, stuck.scans_left - 1, frames)) {
    return candidate;
  }
  return std::nullopt;
}

bool Unwinder::scan(const StackCopy& stack, const CfiStepper::Result& known,
                    int scans_left, std::vector<NativeFrame>& frames) {
  const Stuck stuck{frames.back(), known, scans_left};
  std::optional<Candidate> found;
  if (scans_left > 0) found = try_link_register(stack, stuck);
  Address slot = stuck.frame.sp;
  for (; !found && scans_left > 0 && trials_left_ > 0 && stack.word_at(slot);
       slot += kWord) {
    found = try_slot(stack, stuck, slot);
  }
  if (!found) return false;

  // Where one call through a pointer led to either of two functions, both fit.
  // The stale one's frame then overlaps the true one's, and neither is shown.
  std::vector<NativeFrame>& chain = found->frames;
  if (!found->certain && chain.size() > 1 &&
      calls_.fit(chain[1].pc + 1, chain[0].pc) != Fit::kCertain) {
    for (; slot + kWord < chain[1].sp; slot += kWord) {
      const auto rival = try_slot(stack, stuck, slot);
      if (!rival || rival->frames.size() < 2 ||
          rival->frames[1].sp != chain[1].sp) {
        continue;
      }
      chain.erase(chain.begin());
      break;
    }
  }
  if (!found->certain) {
    frames.push_back({.pc = 0, .sp = chain.front().sp - kWord});
  }
  frames.insert(frames.end(), chain.begin(), chain.end());
  return true;
}

}  // namespace gpuprof::symbols
