#include "lib/cpython/sync/frame_values.h"

#include <algorithm>

#include "lib/cpython/frame_fields.h"

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kMaxOperands = 64;
constexpr std::size_t kMaxNames = 1024;
constexpr std::size_t kMaxHandlerBytes = 16'384;

// An exception table's numbers have six bits a byte, highest first.
std::uint64_t take_table_number(std::string_view& table) {
  constexpr unsigned kMore = 64;
  std::uint64_t number = 0;
  for (unsigned byte = kMore; (byte & kMore) != 0 && !table.empty();
       table.remove_prefix(1)) {
    byte = static_cast<unsigned char>(table.front());
    number = number << 6 | (byte & (kMore - 1));
  }
  return number;
}

}  // namespace

std::vector<Address> FrameValues::slots(Address base, std::size_t count) const {
  std::vector<Address> values(std::min(count, kMaxOperands));
  const std::size_t bytes = objects_->memory().read_some(
      base, std::as_writable_bytes(std::span(values)));
  values.resize(bytes / kWord);
  // From 3.14 the low bits are tags.
  for (Address& value : values) value &= ~(kWord - 1);
  return values;
}

Address FrameValues::local(std::size_t index) const {
  const std::vector<Address> value =
      slots(frame_ + objects_->layout().frame_locals + index * kWord, 1);
  return value.empty() ? 0 : value.front();
}

std::vector<Objects::Item> FrameValues::locals() const {
  const Layout& layout = objects_->layout();
  const Address first = frame_ + layout.frame_locals;
  const std::vector<Address> values =
      slots(first, (stack_base() - first) / kWord);
  // Until 3.10 the cells at the end have their names elsewhere.
  const std::vector<Address> names = objects_->tuple_items(
      objects_->memory().pointer(code_->address + layout.code_local_names));
  std::vector<Objects::Item> items(values.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = {i < names.size() ? names[i] : 0, values[i], first + i * kWord};
  }
  return items;
}

Address FrameValues::globals() const {
  return objects_->memory().pointer(frame_ + objects_->layout().frame_globals);
}

Address FrameValues::stack_base() const {
  const Layout& layout = objects_->layout();
  os::Memory& memory = objects_->memory();
  if (layout.frame_value_stack != kAbsent) {
    return memory.pointer(frame_ + layout.frame_value_stack);
  }
  return frame_ + layout.frame_locals +
         kWord *
             memory.value<std::uint32_t>(code_->address + layout.code_locals)
                 .value_or(0);
}

std::vector<Address> FrameValues::operands() const {
  const Layout& layout = objects_->layout();
  os::Memory& memory = objects_->memory();
  const Address base = stack_base();
  if (layout.frame_value_stack == kAbsent) {
    return slots(base,
                 memory.value<std::uint32_t>(code_->address + layout.code_stack)
                     .value_or(0));
  }
  const Address end = frame_ + layout.frame_locals +
                      kWord * memory.pointer(frame_ + layout.object_length);
  return slots(base, (end - base) / kWord);
}

// Until 3.10 a frame has a stack of blocks, each with the depth at its start.
std::size_t FrameValues::block_level() const {
  const Layout& layout = objects_->layout();
  os::Memory& memory = objects_->memory();
  const Address count =
      memory.value<std::uint32_t>(frame_ + layout.frame_block_count)
          .value_or(0);
  if (count == 0) return 0;
  return memory
      .value<std::uint32_t>(frame_ + layout.frame_size +
                            (count - 1) * layout.block_size +
                            layout.block_level)
      .value_or(0);
}

// From 3.11 the code has a table of the depth to which each handler unwinds.
std::size_t FrameValues::handler_depth() const {
  const Layout& layout = objects_->layout();
  os::Memory& memory = objects_->memory();
  const auto copy = objects_->bytes(
      memory.pointer(code_->address + layout.code_handlers), kMaxHandlerBytes);
  std::vector<std::byte> fields(layout.frame_size);
  if (!copy || copy->bytes.empty() || !memory.read(frame_, fields)) return 0;
  const auto offset =
      FrameFields(fields.data(), layout).bytecode_offset(memory, *code_);
  if (!offset || *offset < 0) return 0;

  const auto instruction = static_cast<std::uint64_t>(*offset / 2);
  for (std::string_view table = copy->bytes; !table.empty();) {
    const std::uint64_t start = take_table_number(table);
    const std::uint64_t length = take_table_number(table);
    take_table_number(table);  // Where the handler is.
    const std::uint64_t depth = take_table_number(table) >> 1;
    if (instruction - start < length) return depth;
  }
  return 0;
}

std::vector<Address> FrameValues::block_operands() const {
  const std::size_t depth = objects_->layout().code_handlers == kAbsent
                                ? block_level()
                                : handler_depth();
  return depth == 0 ? std::vector<Address>() : slots(stack_base(), depth);
}

bool FrameValues::names(std::string_view name) const {
  std::vector<Address> all = objects_->tuple_items(objects_->memory().pointer(
      code_->address + objects_->layout().code_names));
  all.resize(std::min(all.size(), kMaxNames));
  return std::ranges::any_of(all, [&](Address one) {
    const auto text = objects_->string(one);
    return text && text->utf8 == name;
  });
}

}  // namespace gpuprof::cpython
