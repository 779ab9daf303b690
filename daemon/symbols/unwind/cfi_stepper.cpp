#include "daemon/symbols/unwind/cfi_stepper.h"

#include <libunwind.h>

#include <new>
#include <unordered_map>

#include "daemon/symbols/unwind/step_rule.h"
#include "lib/os/proc/process.h"

// libunwind exports this for remote unwinders, but declares it in no header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t,
                                                  unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace gpuprof::symbols {

struct CfiStepper::State {
  enum class Step { kFailed, kAtRoot, kToCaller, kToInterrupted };
  // What is known of an address.
  struct Place {
    std::optional<Function> function;
    bool was_stepped_from = false;
    bool is_root = false;
    std::optional<StepRule> rule = {};
  };

  std::shared_ptr<const CodeMap> code;
  unw_addr_space_t space = nullptr;
  std::unordered_map<Address, Place> places;

  // What libunwind is working on.
  const StackCopy* stack = nullptr;  // Null for the symbolic frame.
  const arch::Registers* registers = nullptr;
  const CodeRange* range = nullptr;
  Address bias = 0;
  int reads_left = 0;

  bool select(Address pc);
  Place& place_at(Address pc);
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
  }
  return entry->second;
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
  if (!std::exchange(place.was_stepped_from, true)) {
    arch::Registers symbols = symbolic_registers(frame.pc());
    const Step outcome = step_by_libunwind(nullptr, symbols);
    place.is_root = outcome == Step::kAtRoot;
    if (outcome == Step::kToCaller) place.rule = rule_from(symbols);
  }
  if (place.is_root) return Step::kAtRoot;
  if (!place.rule) return step_by_libunwind(&copy, frame);

  const std::optional<Address> base = frame.get(place.rule->base);
  if (!base) return Step::kFailed;
  const Address sp = *base + place.rule->offset;
  frame.set(arch::Registers::kStackPointer, sp);
  for (const auto& [number, offset] : place.rule->saved) {
    frame.set(number, copy.word_at(sp + offset));
  }
  return Step::kToCaller;
}

CfiStepper::Result CfiStepper::follow(const StackCopy& stack,
                                      const arch::Registers& registers,
                                      std::vector<NativeFrame>& frames) {
  frames.push_back({registers.pc(), registers.sp()});
  Result result{.frame_pointer = registers.get(arch::Registers::kFramePointer)};
  arch::Registers frame = registers;
  State::Place* place = &state_->place_at(frame.pc());
  // Where there is no entry libunwind would guess from the frame pointer, and
  // call it the root when the guess fails.
  while (frames.size() < kMaxFrames && place->function) {
    const State::Step step = state_->step(stack, *place, frame);
    result.reached_root = step == State::Step::kAtRoot;
    if (result.reached_root || step == State::Step::kFailed ||
        frame.sp() < frames.back().sp + (frames.size() > 1 ? 1 : 0)) {
      break;
    }
    const bool interrupted = step == State::Step::kToInterrupted;
    const Address pc = interrupted ? frame.pc() : frame.pc() - 1;
    place = &state_->place_at(pc);
    if (!place->function && os::find_range(*state_->code, pc) == nullptr) break;
    frame.set(arch::Registers::kProgramCounter, pc);
    frames.push_back({pc, frame.sp(), interrupted});
    result.frame_pointer = frame.get(arch::Registers::kFramePointer);
  }
  return result;
}

}  // namespace gpuprof::symbols
