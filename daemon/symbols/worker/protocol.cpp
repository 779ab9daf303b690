#include "daemon/symbols/worker/protocol.h"

#include <algorithm>
#include <bit>

namespace gpuprof::symbols::worker {
namespace {

constexpr std::size_t kMaxStringBytes = 64 << 10;
constexpr std::size_t kMaxLocations = 256;  // Of one address.
constexpr std::size_t kMaxPaths = 8;        // In one request.

static_assert(arch::Registers::kCount < 64, "known_registers has 64 bits");

void check_message(bool holds) {
  if (!holds) throw_malformed();
}

void check_columns(std::size_t rows, const auto&... columns) {
  check_message(((static_cast<std::size_t>(columns.size()) == rows) && ...));
}

}  // namespace

void write_stack_copy(const StackCopy& stack, wire::Unwind::Stack& message) {
  std::uint64_t known = 0;
  message.mutable_registers()->Reserve(arch::Registers::kCount);
  for (int number = 0; number < arch::Registers::kCount; ++number) {
    if (const auto value = stack.registers.get(number)) {
      known |= std::uint64_t{1} << number;
      message.add_registers(*value);
    }
  }
  message.set_known_registers(known);
  message.set_start(stack.start);
  message.set_size(stack.bytes.size());
  message.set_clipped(stack.clipped);
}

void read_stack_copy(const wire::Unwind::Stack& message,
                     std::span<const std::byte>& payload, StackCopy& stack) {
  const std::uint64_t known = message.known_registers();
  check_message(known >> arch::Registers::kCount == 0 &&
                std::popcount(known) == message.registers_size() &&
                message.size() <= payload.size());
  stack.registers = {};
  for (int number = 0, next = 0; number < arch::Registers::kCount; ++number) {
    if ((known >> number & 1) != 0) {
      stack.registers.set(number, message.registers(next++));
    }
  }
  stack.start = message.start();
  stack.clipped = message.clipped();
  const auto bytes = payload.first(message.size());
  stack.bytes.assign(bytes.begin(), bytes.end());
  payload = payload.subspan(bytes.size());
}

void add_stack(const NativeStack& stack, wire::Stacks& message) {
  message.add_frame_counts(stack.frames.size());
  message.add_reached_root(stack.reached_root);
  for (const NativeFrame& frame : stack.frames) {
    message.add_pcs(frame.pc);
    message.add_sps(frame.sp);
    message.add_interrupted(frame.interrupted);
  }
}

std::vector<NativeStack> read_stacks(const wire::Stacks& message,
                                     std::span<const UnwindJob> jobs) {
  check_columns(jobs.size(), message.frame_counts(), message.reached_root());
  std::size_t frames = 0;
  for (int i = 0; i < message.frame_counts_size(); ++i) {
    // Each caller takes a word of the stack, unless an unwind entry is damaged.
    check_message(message.frame_counts(i) <=
                  CfiStepper::kMaxFrames +
                      jobs[i].stack->bytes.size() / sizeof(Address));
    frames += message.frame_counts(i);
  }
  check_columns(frames, message.pcs(), message.sps(), message.interrupted());

  std::vector<NativeStack> stacks(jobs.size());
  for (int i = 0, row = 0; i < message.frame_counts_size(); ++i) {
    stacks[i].reached_root = message.reached_root(i);
    stacks[i].frames.resize(message.frame_counts(i));
    for (NativeFrame& frame : stacks[i].frames) {
      frame = {message.pcs(row), message.sps(row), message.interrupted(row)};
      ++row;
    }
  }
  return stacks;
}

void add_symbol(const Symbol& symbol, wire::Symbols& message) {
  add_string(symbol.build_id, *message.mutable_build_ids());
  message.add_function_starts(symbol.function_start);
  message.add_location_counts(symbol.locations.size());
  for (const Location& location : symbol.locations) {
    add_string(location.function, *message.mutable_functions());
    add_string(location.file, *message.mutable_files());
    message.add_lines(std::max(location.line, 0));
    message.add_inlined(location.inlined);
  }
}

std::vector<Symbol> read_symbols(const wire::Symbols& message,
                                 std::size_t count) {
  check_columns(count, message.function_starts(), message.location_counts());
  std::size_t locations = 0;
  for (const std::uint32_t size : message.location_counts()) {
    check_message(size > 0 && size <= kMaxLocations);
    locations += size;
  }
  check_columns(locations, message.lines(), message.inlined());
  const auto build_ids = read_strings(message.build_ids(), count);
  auto functions = read_strings(message.functions(), locations);
  auto files = read_strings(message.files(), locations);

  std::vector<Symbol> symbols(count);
  for (int i = 0, row = 0; i < message.location_counts_size(); ++i) {
    symbols[i].build_id = read_build_id(build_ids[i]);
    symbols[i].function_start = message.function_starts(i);
    symbols[i].locations.resize(message.location_counts(i));
    for (Location& location : symbols[i].locations) {
      check_message(message.lines(row) >= 0);
      location = {std::move(functions[row]), std::move(files[row]),
                  message.lines(row), message.inlined(row)};
      ++row;
    }
  }
  return symbols;
}

void add_string(std::string_view text, wire::Strings& message) {
  text = text.substr(0, kMaxStringBytes);
  message.mutable_text()->append(text);
  message.add_sizes(text.size());
}

std::vector<std::string> read_strings(const wire::Strings& message,
                                      std::size_t count) {
  check_columns(count, message.sizes());
  std::vector<std::string> strings;
  strings.reserve(count);
  std::string_view text = message.text();
  for (const std::uint32_t size : message.sizes()) {
    check_message(size <= kMaxStringBytes && size <= text.size());
    strings.emplace_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  check_message(text.empty());
  return strings;
}

std::vector<std::string> read_paths(const wire::Open& message) {
  const std::size_t count = message.paths().sizes_size();
  check_message(count <= kMaxPaths);
  return read_strings(message.paths(), count);
}

std::string read_build_id(std::string_view id) {
  check_message(std::ssize(id) <= 2 * ElfFile::kMaxBuildIdBytes &&
                id.find_first_not_of("0123456789abcdef") == id.npos);
  return std::string(id);
}

}  // namespace gpuprof::symbols::worker
