#include "daemon/symbols/unwind/cfi_stepper.h"

#include <libunwind.h>

#include <algorithm>
#include <new>
#include <unordered_map>

#include "daemon/symbols/unwind/rule_reader.h"
#include "daemon/symbols/unwind/step_rule.h"
#include "lib/os/proc/process.h"

// libunwind exports this for remote unwinders, but declares it in no header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t,
                                                  unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace gpuprof::symbols {

struct CfiStepper::State {
  enum class Step {
    kFailed,
    kAtRoot,
    kToCaller,
    kToNamelessCaller,
    kToInterrupted
  };
  // What is known of an address.
  struct Place {
    std::optional<Function> function;
    bool was_stepped_from = false;
    bool is_root = false;
    std::optional<StepRule> rule = {};
    std::optional<Address> signal_context_offset = {};
  };

  std::shared_ptr<const CodeMap> code;
  unw_addr_space_t space = nullptr;
  RuleReader rules;
  std::unordered_map<Address, Place> places;

  // What libunwind is working on.
  const StackCopy* stack = nullptr;  // Null for the symbolic frame.
  const arch::Registers* registers = nullptr;
  const CodeRange* range = nullptr;
  Address bias = 0;
  int reads_left = 0;

  bool select(Address pc);
  Place& place_at(Address pc);
  void recognise_stub(Address pc, Place& place) const;
  void find_rule(Address pc, Place& place);
  // These turn `frame` into its caller.
  Step step(const StackCopy& copy, Place& place, arch::Registers& frame);
  Step step_by_libunwind(const StackCopy* copy, arch::Registers& frame);
};

namespace {

constexpr std::size_t kMaxCachedPlaces = 1 << 17;
// An unwind entry is a program, and a damaged one can loop.
constexpr int kReadsPerStep = 200'000;

using State = CfiStepper::State;

int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t* info,
                   int need_unwind_info, void* opaque) {
  State& state = *static_cast<State*>(opaque);
  const auto index =
      state.select(pc) ? state.range->module->unwind_index() : std::nullopt;
  if (!index) return -UNW_ENOINFO;
  unw_dyn_info_t table{};
  table.start_ip = state.range->start;
  table.end_ip = state.range->end;
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.u.rti.segbase = state.bias + index->header;
  table.u.rti.table_data = state.bias + index->table;
  table.u.rti.table_len = index->count;
  return UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, info,
                                            need_unwind_info, opaque);
}

int access_memory(unw_addr_space_t /*space*/, unw_word_t address,
                  unw_word_t* value, int write, void* opaque) {
  State& state = *static_cast<State*>(opaque);
  if (write != 0 || --state.reads_left < 0) return -UNW_EINVAL;
  if (const auto word = state.stack == nullptr
                            ? symbolic_word_at(address)
                            : state.stack->word_at(address)) {
    *value = *word;
    return 0;
  }
  if (state.range == nullptr) return -UNW_EINVAL;
  const ElfFile& elf = state.range->module->elf();
  const auto bytes = elf.bytes_at(address - state.bias);
  *value = 0;
  if (!bytes.empty()) {
    std::memcpy(value, bytes.data(), std::min(bytes.size(), sizeof *value));
    return 0;
  }
  return -UNW_EINVAL;
}

int access_register(unw_addr_space_t /*space*/, unw_regnum_t number,
                    unw_word_t* value, int write, void* opaque) {
  const auto known = static_cast<State*>(opaque)->registers->get(number);
  if (write != 0 || !known) return -UNW_EBADREG;
  *value = *known;
  return 0;
}

unw_accessors_t make_accessors() {
  unw_accessors_t accessors{};
  accessors.find_proc_info = find_proc_info;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*,
                                        void*) -> int { return -UNW_ENOINFO; };
  accessors.access_mem = access_memory;
  accessors.access_reg = access_register;
  accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int,
                              void*) -> int { return -UNW_EBADREG; };
  return accessors;
}

std::optional<Address> register_of(unw_cursor_t& cursor, unw_regnum_t number) {
  unw_word_t value = 0;
  if (unw_get_reg(&cursor, number, &value) != 0) return std::nullopt;
  return value;
}

CfiStepper::Result stuck_at(const arch::Registers& frame) {
  return {.frame_pointer = frame.get(arch::Registers::kFramePointer),
          .link_register = arch::kHasLinkRegister
                               ? frame.get(arch::Registers::kReturnAddress)
                               : std::nullopt};
}

}  // namespace

bool CfiStepper::State::select(Address pc) {
  if (range != nullptr && pc >= range->start && pc < range->end) return true;
  range = os::find_range(*code, pc);
  const auto found = range == nullptr ? std::nullopt : range->bias();
  if (!found) range = nullptr;
  bias = found.value_or(0);
  return found.has_value();
}

CfiStepper::CfiStepper(std::shared_ptr<const CodeMap> code)
    : state_(std::make_unique<State>()) {
  state_->code = std::move(code);
  unw_accessors_t accessors = make_accessors();
  state_->space = unw_create_addr_space(&accessors, 0);
  if (state_->space == nullptr) throw std::bad_alloc();
  unw_set_caching_policy(state_->space, UNW_CACHE_NONE);
}

CfiStepper::~CfiStepper() { unw_destroy_addr_space(state_->space); }

State::Place& CfiStepper::State::place_at(Address pc) {
  if (places.size() > kMaxCachedPlaces) places.clear();
  const auto [entry, added] = places.try_emplace(pc);
  if (added) {
    unw_proc_info_t info{};
    stack = nullptr;
    reads_left = kReadsPerStep;
    if (find_proc_info(space, pc, &info, 0, this) == 0) {
      entry->second.function = {info.start_ip, info.end_ip};
    }
    if (arch::kHasLinkRegister && select(pc)) recognise_stub(pc, entry->second);
  }
  return entry->second;
}

// On aarch64, neither a PLT nor what a signal handler returns to has an entry.
// Nor has the _start of a program that was linked with glibc 2.17, as conda's
// are.
void CfiStepper::State::recognise_stub(Address pc, Place& place) const {
  constexpr Address kInstruction = arch::kMaxCallBytes;
  constexpr Address kPltHeaderBytes = 32;  // It alone moves the stack pointer.
  const ElfFile& elf = range->module->elf();
  const ElfFile::Section* plt = elf.section(".plt");
  if (plt != nullptr && !place.function) {
    const Address start = bias + plt->header.sh_addr;
    const Address end = start + plt->header.sh_size;
    if (pc >= start + kPltHeaderBytes && pc < end) {
      place = {.function = Function{start, end},
               .was_stepped_from = true,
               .rule = StepRule{.base = arch::Registers::kStackPointer}};
    }
  }
  constexpr Address kStartBytes = 64;
  GElf_Ehdr header;
  if (!place.function && elf.segment(PT_INTERP) != nullptr &&
      ::gelf_getehdr(elf.handle(), &header) != nullptr &&
      pc - (bias + header.e_entry) < kStartBytes) {
    const Address start = bias + header.e_entry;
    place = {.function = Function{start, start + kStartBytes},
             .was_stepped_from = true,
             .is_root = true};
  }
  if (range->module->path() != "[vdso]") return;
  // A caller's pc is just before its return address.
  const Address next = (pc + kInstruction - 1) / kInstruction * kInstruction;
  for (const Address start : {next, next - kInstruction}) {
    std::array<std::byte, arch::kSignalReturnBytes> stub;
    if (!elf.copy(elf.bytes_at(start - bias), stub)) continue;
    if (const auto offset = arch::signal_context_offset(stub)) {
      place = {.function = Function{start - 1, start + stub.size()},
               .was_stepped_from = true,
               .signal_context_offset = offset};
    }
  }
}

void CfiStepper::State::find_rule(Address pc, Place& place) {
  if (std::exchange(place.was_stepped_from, true)) return;
  if (!arch::kHasLinkRegister) {
    arch::Registers symbols = symbolic_registers(pc);
    const Step outcome = step_by_libunwind(nullptr, symbols);
    place.is_root = outcome == Step::kAtRoot;
    if (outcome == Step::kToCaller) place.rule = rule_from(symbols);
  } else if (select(pc)) {
    RuleReader::Entry entry = rules.read(range->module->elf(), pc - bias);
    place.is_root = entry.is_root;
    place.rule = std::move(entry.rule);
  }
}

arch::Registers CfiStepper::registers_at(Address pc, Address least_sp,
                                         std::optional<Address> frame_pointer) {
  using arch::Registers;
  Registers registers(least_sp, pc);
  registers.set(Registers::kFramePointer, frame_pointer);
  if (!arch::kHasLinkRegister || !frame_pointer) return registers;

  State::Place& place = state_->place_at(pc);
  state_->find_rule(pc, place);
  if (!place.rule || place.rule->base != Registers::kStackPointer) {
    return registers;
  }
  // It points at where the function has saved its caller's.
  const auto saved = std::ranges::find(
      place.rule->saved, Registers::kFramePointer, &StepRule::Saved::number);
  if (saved != place.rule->saved.end()) {
    registers.set(Registers::kStackPointer,
                  std::max(least_sp, *frame_pointer - saved->offset -
                                         place.rule->offset));
  }
  return registers;
}

std::optional<Function> CfiStepper::function_at(Address pc) {
  return state_->place_at(pc).function;
}

State::Step CfiStepper::State::step_by_libunwind(const StackCopy* copy,
                                                 arch::Registers& frame) {
  const arch::Registers callee = frame;
  stack = copy;
  registers = &callee;
  reads_left = kReadsPerStep;
  select(callee.pc());
  unw_cursor_t cursor;
  if (unw_init_remote(&cursor, space, this) != 0 || unw_step(&cursor) < 0) {
    return Step::kFailed;
  }
  for (int number = 0; number < arch::Registers::kCount; ++number) {
    frame.set(number, register_of(cursor, number));
  }
  if (frame.pc() != 0) {
    return unw_is_signal_frame(&cursor) > 0 ? Step::kToInterrupted
                                            : Step::kToCaller;
  }
  // The root's entry says that it has no return address. A zero that was read
  // from the stack is only garbage.
  unw_save_loc_t saved{};
  return unw_get_save_loc(&cursor, UNW_REG_IP, &saved) == 0 &&
                 saved.type == UNW_SLT_NONE
             ? Step::kAtRoot
             : Step::kFailed;
}

State::Step CfiStepper::State::step(const StackCopy& copy, Place& place,
                                    arch::Registers& frame) {
  find_rule(frame.pc(), place);
  if (place.is_root) return Step::kAtRoot;
  if (place.signal_context_offset) {
    const Address context = frame.sp() + *place.signal_context_offset;
    for (int number = 0; number < arch::Registers::kCount; ++number) {
      frame.set(number, copy.word_at(context + number * sizeof(Address)));
    }
    return frame.pc() != 0 ? Step::kToInterrupted : Step::kFailed;
  }
  if (!place.rule) {
    return arch::kHasLinkRegister ? Step::kFailed
                                  : step_by_libunwind(&copy, frame);
  }

  const std::optional<Address> base = frame.get(place.rule->base);
  if (!base) return Step::kFailed;
  const Address sp = *base + place.rule->offset;
  frame.set(arch::Registers::kStackPointer, sp);
  for (const auto& [number, offset] : place.rule->saved) {
    frame.set(number, copy.word_at(sp + offset));
  }
  if (!arch::kHasLinkRegister) return Step::kToCaller;

  const std::optional<Address> link = frame.get(place.rule->return_address);
  if (!link) return Step::kToNamelessCaller;
  frame.set(arch::Registers::kProgramCounter, arch::without_signature(*link));
  // The call has overwritten the caller's own.
  frame.set(arch::Registers::kReturnAddress, std::nullopt);
  return Step::kToCaller;
}

CfiStepper::Result CfiStepper::follow(const StackCopy& stack,
                                      const arch::Registers& registers,
                                      std::vector<NativeFrame>& frames) {
  frames.push_back({registers.pc(), registers.sp()});
  arch::Registers frame = registers;
  Result result = stuck_at(frame);
  State::Place* place = &state_->place_at(frame.pc());
  // Where there is no entry libunwind would guess from the frame pointer, and
  // call it the root when the guess fails.
  while (frames.size() < kMaxFrames && place->function) {
    const State::Step step = state_->step(stack, *place, frame);
    result.reached_root = step == State::Step::kAtRoot;
    const bool may_be_leaf = frames.size() == 1 || frames.back().interrupted;
    // libffi's call on aarch64 keeps its return address in its caller's frame.
    const bool may_be_empty =
        may_be_leaf ||
        (arch::kHasLinkRegister && frame.pc() - 1 != frames.back().pc);
    if (result.reached_root || step == State::Step::kFailed ||
        frame.sp() < frames.back().sp + (may_be_empty ? 0 : 1)) {
      break;
    }
    if (step == State::Step::kToNamelessCaller) {
      if (may_be_leaf) result.nameless_caller_sp = frame.sp();
      break;
    }
    const bool interrupted = step == State::Step::kToInterrupted;
    const Address pc = interrupted ? frame.pc() : frame.pc() - 1;
    place = &state_->place_at(pc);
    if (!place->function && os::find_range(*state_->code, pc) == nullptr) break;
    frame.set(arch::Registers::kProgramCounter, pc);
    frames.push_back({pc, frame.sp(), interrupted});
    result = stuck_at(frame);
  }
  return result;
}

}  // namespace gpuprof::symbols
