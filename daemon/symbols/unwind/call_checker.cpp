#include "daemon/symbols/unwind/call_checker.h"

#include "lib/os/proc/process.h"

namespace gpuprof::symbols {
namespace {

constexpr int kMaxJumps = 3;
constexpr std::size_t kMaxExits = 64;
constexpr std::size_t kMaxFunctionBytes = 64 << 10;
constexpr std::size_t kMaxCachedFits = 1 << 16;

}  // namespace

std::optional<CallChecker::Place> CallChecker::place_of(Address address) const {
  const CodeRange* range = os::find_range(code_, address);
  const auto bias = range == nullptr ? std::nullopt : range->bias();
  if (!bias) return std::nullopt;
  return Place{*range->module, *bias};
}

std::optional<Address> CallChecker::function_start(Address pc) {
  if (const auto function = stepper_.function_at(pc)) return function->start;
  const auto place = place_of(pc);
  const auto start =
      place ? place->module.symbol_start(pc - place->bias) : std::nullopt;
  if (!start) return std::nullopt;
  return *start + place->bias;
}

bool CallChecker::follows_call(Address return_address) const {
  const auto place = place_of(return_address);
  return place && place->module.call_before(return_address - place->bias);
}

CallChecker::Fit CallChecker::fit(Address return_address, Address callee_pc) {
  const auto place = place_of(return_address);
  const auto call =
      place ? place->module.call_before(return_address - place->bias)
            : std::nullopt;
  if (!call) return Fit::kImpossible;
  if (!call->target) return Fit::kPossible;

  if (known_.size() > kMaxCachedFits) known_.clear();
  const Address target = *call->target + place->bias;
  const auto [entry, added] = known_.try_emplace(
      {target, function_start(callee_pc).value_or(callee_pc)});
  if (added) entry->second = reaches(*place, target, callee_pc, kMaxJumps);
  return entry->second;
}

CallChecker::Fit CallChecker::reaches(const Place& place, Address target,
                                      Address callee_pc, int jumps_left) {
  if (const auto import = place.module.import_at(target - place.bias)) {
    if (!import->definition) {
      // It leads to some other library, and we do not follow it there.
      const auto callee = place_of(callee_pc);
      return callee && &callee->module == &place.module ? Fit::kImpossible
                                                        : Fit::kByUnknownJump;
    }
    target = *import->definition + place.bias;
  }
  if (function_start(callee_pc) == target) return Fit::kCertain;
  // Two pieces of code without entries may be one function, or call each other.
  if (!stepper_.function_at(target)) {
    return jumps_left == kMaxJumps && !stepper_.function_at(callee_pc)
               ? Fit::kPossible
               : Fit::kImpossible;
  }
  return jumps_left > 0
             ? reaches_by_jump(place, target, callee_pc, jumps_left - 1)
             : Fit::kImpossible;
}

CallChecker::Fit CallChecker::reaches_by_jump(const Place& place,
                                              Address target, Address callee_pc,
                                              int jumps_left) {
  const auto function = stepper_.function_at(target);
  if (!function) return Fit::kImpossible;
  // The entries of a whole PLT share one unwind entry.
  if (function->start != target) {
    std::array<std::byte, arch::kMaxPltEntryBytes> stub;
    const ElfFile& file = place.module.elf();
    return file.copy(file.bytes_at(target - place.bias), stub) &&
                   arch::got_entry_of(stub, target)
               ? Fit::kByUnknownJump
               : Fit::kImpossible;
  }
  std::vector<std::byte> code(
      std::min(function->end - target, kMaxFunctionBytes));
  const ElfFile& elf = place.module.elf();
  if (!elf.copy(elf.bytes_at(target - place.bias), code)) {
    return Fit::kImpossible;
  }

  arch::Exits exits = arch::tail_jumps(code, target);
  std::erase_if(exits.targets, [this](Address exit) {
    return os::find_range(code_, exit) == nullptr;
  });
  exits.targets.resize(std::min(exits.targets.size(), kMaxExits));
  Fit best = exits.indirect ? Fit::kByUnknownJump : Fit::kImpossible;
  for (const Address exit : exits.targets) {
    // A tail call leaves no frame, so nothing is missing. Nor is it when the
    // jump goes into the middle of the function's own cold part.
    const auto entered = stepper_.function_at(exit);
    if (entered && entered->start == function_start(callee_pc)) {
      return Fit::kCertain;
    }
    best = std::max(best, reaches(place, exit, callee_pc, jumps_left));
  }
  return best;
}

}  // namespace gpuprof::symbols
