#include "daemon/symbols/worker/fields.h"

#include <climits>

namespace gpuprof::symbols::worker {
namespace {

constexpr std::size_t kLongestName = 64 << 10;
constexpr std::size_t kMaxLocations = 256;

bool read_flag(Message& message) { return message.number(1) != 0; }

}  // namespace

void write(Message& message, const StackCopy& stack) {
  for (int number = 0; number < arch::Registers::kCount; ++number) {
    const auto value = stack.registers.get(number);
    message.add(value.has_value());
    if (value) message.add(*value);
  }
  message.add(stack.start).add(stack.clipped);
  message.add(std::string_view(
      reinterpret_cast<const char*>(stack.bytes.data()), stack.bytes.size()));
}

StackCopy read_stack_copy(Message& message) {
  StackCopy stack;
  for (int number = 0; number < arch::Registers::kCount; ++number) {
    if (read_flag(message)) stack.registers.set(number, message.number());
  }
  stack.start = message.number();
  stack.clipped = read_flag(message);
  const std::string_view text = message.text();
  const auto* bytes = reinterpret_cast<const std::byte*>(text.data());
  stack.bytes.assign(bytes, bytes + text.size());
  return stack;
}

void write(Message& message, const NativeStack& stack) {
  message.add(stack.reached_root).add(stack.frames.size());
  for (const NativeFrame& frame : stack.frames) {
    message.add(frame.pc).add(frame.sp).add(frame.interrupted);
  }
}

NativeStack read_stack(Message& message, const StackCopy& unwound_from) {
  // A caller takes a word of the stack, except with a damaged unwind entry.
  const std::size_t most =
      CfiStepper::kMaxFrames + unwound_from.bytes.size() / sizeof(Address);
  NativeStack stack;
  stack.reached_root = read_flag(message);
  stack.frames.resize(message.number(most));
  for (NativeFrame& frame : stack.frames) {
    frame = {message.number(), message.number(), read_flag(message)};
  }
  return stack;
}

void write(Message& message, const Symbol& symbol) {
  message.add(symbol.build_id).add(symbol.function_start);
  message.add(symbol.locations.size());
  for (const Location& location : symbol.locations) {
    write_name(message, location.function);
    write_name(message, location.file);
    message.add(std::max(location.line, 0)).add(location.inlined);
  }
}

Symbol read_symbol(Message& message) {
  Symbol symbol{read_build_id(message), message.number(), {}};
  symbol.locations.resize(message.number(kMaxLocations));
  if (symbol.locations.empty()) throw_nonsense();
  for (Location& location : symbol.locations) {
    location = {read_name(message), read_name(message),
                static_cast<int>(message.number(INT_MAX)), read_flag(message)};
  }
  return symbol;
}

void write_name(Message& message, std::string_view name) {
  message.add(name.substr(0, kLongestName));
}

std::string read_name(Message& message) {
  return std::string(message.text(kLongestName));
}

std::string read_build_id(Message& message) {
  const std::string_view id = message.text(2 * ElfFile::kLongestBuildId);
  if (id.find_first_not_of("0123456789abcdef") != id.npos) throw_nonsense();
  return std::string(id);
}

}  // namespace gpuprof::symbols::worker
