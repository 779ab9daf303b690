#include "daemon/symbols/unwind/cfi_stepper.h"

#include <libunwind.h>

#include <new>
#include <unordered_map>

#include "lib/os/proc/process.h"

// libunwind exports this for remote unwinders, but declares it in no header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t,
                                                  unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace gpuprof::symbols {

struct CfiStepper::State {
  std::shared_ptr<const CodeMap> code;
  unw_addr_space_t space = nullptr;
  std::unordered_map<Address, std::optional<Function>> functions;

  // What libunwind is working on.
  const StackCopy* stack = nullptr;
  const arch::Registers* registers = nullptr;
  const CodeRange* range = nullptr;
  Address bias = 0;
  int reads_left = 0;

  bool select(Address pc);
};

namespace {

constexpr std::size_t kMaxCachedFunctions = 1 << 17;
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
                            ? std::nullopt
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
  // The default of 128 entries is less than one PyTorch stack.
  unw_set_caching_policy(state_->space, UNW_CACHE_GLOBAL);
  unw_set_cache_size(state_->space, 4096, 0);
}

CfiStepper::~CfiStepper() {
  // Destroying the space would leak a cache of any size but the default.
  unw_set_cache_size(state_->space, 128, 0);
  unw_destroy_addr_space(state_->space);
}

std::optional<Function> CfiStepper::function_at(Address pc) {
  if (state_->functions.size() > kMaxCachedFunctions) state_->functions.clear();
  const auto [entry, added] = state_->functions.try_emplace(pc);
  if (added) {
    unw_proc_info_t info{};
    state_->reads_left = kReadsPerStep;
    if (find_proc_info(state_->space, pc, &info, 0, state_.get()) == 0) {
      entry->second = {info.start_ip, info.end_ip};
    }
  }
  return entry->second;
}

CfiStepper::Result CfiStepper::follow(const StackCopy& stack,
                                      const arch::Registers& registers,
                                      std::vector<NativeFrame>& frames) {
  state_->stack = &stack;
  state_->registers = &registers;
  frames.push_back({registers.pc(), registers.sp()});
  Result result{.frame_pointer = registers.get(arch::Registers::kFramePointer)};

  unw_cursor_t cursor;
  if (unw_init_remote(&cursor, state_->space, state_.get()) != 0) return result;
  // Where there is no entry libunwind would guess from the frame pointer, and
  // call it the root when the guess fails.
  while (frames.size() < kMaxFrames && function_at(frames.back().pc)) {
    state_->select(frames.back().pc);
    state_->reads_left = kReadsPerStep;
    if (unw_step(&cursor) < 0) break;
    const Address pc = register_of(cursor, UNW_REG_IP).value_or(0);
    const Address sp = register_of(cursor, UNW_REG_SP).value_or(0);
    if (pc == 0) {
      // The root's entry says that it has no return address. A zero that was
      // read from the stack is only garbage.
      unw_save_loc_t saved{};
      result.reached_root =
          unw_get_save_loc(&cursor, UNW_REG_IP, &saved) == 0 &&
          saved.type == UNW_SLT_NONE;
      break;
    }
    if (sp < frames.back().sp + (frames.size() > 1 ? 1 : 0) ||
        os::find_range(*state_->code, pc) == nullptr) {
      break;
    }
    const bool interrupted = unw_is_signal_frame(&cursor) > 0;
    frames.push_back({interrupted ? pc : pc - 1, sp, interrupted});
    result.frame_pointer = register_of(cursor, arch::Registers::kFramePointer);
  }
  state_->stack = nullptr;
  return result;
}

}  // namespace gpuprof::symbols
